"""Record an unexpected exception, so that the rest of an audit can go on."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from shortcut.exceptions import InputError

logger = logging.getLogger("shortcut")


@dataclass
class Crash:
    message: str = ""


@contextmanager
def capture_crash(description: str) -> Iterator[Crash]:
    """Suppress any exception but InputError, log its traceback, and set the yielded `message`."""
    crash = Crash()
    try:
        yield crash
    except InputError:
        raise
    except Exception as error:
        logger.debug("%s crashed", description, exc_info=True)
        crash.message = f"{type(error).__name__}: {error}"
