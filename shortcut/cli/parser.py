"""The argument parser. Commands import their implementations lazily, so that --help is fast."""

import argparse
from typing import Any, NoReturn

from shortcut.cli.commands import ablate, audit, compare, demo, fix, saliency, split, train, verify
from shortcut.exceptions import InputError

COMMANDS = (demo, audit, saliency, ablate, split, verify, train, fix, compare)
"""Each has a docstring that is its help, `EXAMPLES`, `add_arguments` and `run_command`."""

EXIT_CODES = (
    "exit codes: 0 no leak found, 1 findings, 2 bad input or usage, 3 a check crashed,\n"
    "            4 inconclusive"
)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(formatter_class=argparse.RawDescriptionHelpFormatter, **options)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="shortcut",
        description="Tell whether an image model's score is real.",
        epilog=f"Try `shortcut demo`, or `shortcut audit images/ -o audit/`.\n\n{EXIT_CODES}",
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND")
    for command in COMMANDS:
        name = command.__name__.rpartition(".")[2]
        examples = "".join(f"\n  shortcut {name} {example}" for example in command.EXAMPLES)
        subparser = subparsers.add_parser(
            name,
            help=command.__doc__,
            description=command.__doc__,
            epilog=f"examples:{examples}\n\n{EXIT_CODES}",
        )
        command.add_arguments(subparser)
        options = {option for action in subparser._actions for option in action.option_strings}
        subparser.set_defaults(run_command=command.run_command, available_options=options)
    return parser
