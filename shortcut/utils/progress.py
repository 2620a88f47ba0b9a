"""Report the progress of long tasks without printing."""

from collections.abc import Callable

ProgressCallback = Callable[[str, int, int], None]
"""Called with a task's name, the number of completed steps and the total number of steps."""


def ignore_progress(task: str, completed: int, total: int) -> None:
    """The default ProgressCallback."""
