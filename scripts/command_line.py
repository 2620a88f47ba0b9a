"""Argument parsing that the benchmarks and the detector training share."""

import argparse


def create_parser(docstring: str) -> argparse.ArgumentParser:
    """Create a parser whose --help prints a module's `docstring` with its line breaks."""
    return argparse.ArgumentParser(
        description=docstring, formatter_class=argparse.RawDescriptionHelpFormatter
    )
