"""Read review.json."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from shortcut.exceptions import InputError
from shortcut.schema.review import REVIEW_FORMAT, Decision


@dataclass(frozen=True)
class _ReviewFile:
    format: int
    decisions: tuple[Decision, ...]


def read_decisions(path: str | Path | None) -> tuple[Decision, ...]:
    """Return the decisions in the review.json at `path`, or none if `path` is None."""
    if path is None:
        return ()
    try:
        content = TypeAdapter(_ReviewFile).validate_json(Path(path).expanduser().read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read the review {path}: {error.strerror}.") from error
    except ValidationError as error:
        first = error.errors()[0]
        problem = ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))
        raise InputError(
            f"`review=` takes a review.json exported from gallery.html. {path} is not one "
            f"({problem})."
        ) from error
    if content.format > REVIEW_FORMAT:
        raise InputError(f"{path} comes from a later release of shortcut: upgrade to it.")
    return content.decisions
