"""The entry point: run a command, and turn an error into a message and an exit code."""

__lazy_modules__ = ["importlib.metadata", "shortcut.cli.console", "traceback"]

import gc
import logging
import signal
import sys
import traceback
import warnings
from collections.abc import Sequence
from importlib.metadata import version
from typing import NoReturn

from shortcut.cli.console import print_lines
from shortcut.cli.keywords import available_options
from shortcut.cli.parser import build_parser
from shortcut.exceptions import InputError, LeakageError


def run_program() -> NoReturn:
    """Run the `shortcut` executable, which may change process-wide settings."""
    # Importing torch creates many long-lived objects, which each collection would traverse.
    gc.set_threshold(100_000)
    # tifffile logs malformed tags, which may hold a patient's name.
    logging.getLogger("tifffile").disabled = True
    sys.exit(main())


def main(argv: Sequence[str] | None = None) -> int:
    # A job scheduler's SIGTERM gets the same cleanup as Ctrl-C.
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        # Decoders quote malformed headers in their warnings, which may show a patient's name.
        with warnings.catch_warnings(action="ignore"):
            return _dispatch_command(argv)
    except LeakageError as error:
        return _report_error(1, *str(error).splitlines())
    except InputError as error:
        return _report_error(2, f"shortcut: {error}")
    except OSError as error:
        return _report_error(
            2, f"shortcut: {error.filename or 'error'}: {error.strerror or error}."
        )
    except KeyboardInterrupt:
        return _report_error(130, "Interrupted. Run the same command to resume.")
    except Exception:
        return _report_error(3, *traceback.format_exc().splitlines(), "This is a bug in shortcut.")
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


def _dispatch_command(argv: Sequence[str] | None) -> int:
    parser = build_parser()
    arguments = parser.parse_args(argv)
    if arguments.version:
        sys.stdout.write(f"shortcut {version('shortcut-detector')}\n")
        return 0
    if arguments.command is None:
        parser.print_help()
        return 2
    available_options.set(arguments.available_options)
    return arguments.run_command(arguments)


def _report_error(exit_code: int, *lines: str) -> int:
    print_lines(lines, "red", stderr=True)
    return exit_code
