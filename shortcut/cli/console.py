"""Print results to standard output, and progress and errors to standard error."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console, RenderableType

from shortcut.cli.keywords import replace_keywords
from shortcut.report.terminal import escape_text
from shortcut.utils.progress import ProgressCallback


def print_renderable(renderable: RenderableType) -> None:
    Console(highlight=False).print(renderable)


def print_lines(lines: Iterable[str], style: str = "", stderr: bool = False) -> None:
    """Print text without markup or wrapping, so that commands in it can be copied."""
    console = Console(highlight=False, soft_wrap=True, stderr=stderr)
    for line in lines:
        console.print(escape_text(replace_keywords(line), style))


@contextmanager
def show_progress() -> Iterator[ProgressCallback]:
    """Yield a callback that shows a transient progress bar for each running task."""
    console = Console(stderr=True)
    display = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=console,
        transient=True,
        refresh_per_second=4,
        disable=not console.is_terminal,
    )
    task_ids: dict[str, progress.TaskID] = {}

    def update_task(task: str, completed: int, total: int) -> None:
        if task not in task_ids:
            task_ids[task] = display.add_task(task)
        display.update(task_ids[task], completed=completed, total=total)
        if completed >= total:
            display.remove_task(task_ids.pop(task))

    with display:
        yield update_task
