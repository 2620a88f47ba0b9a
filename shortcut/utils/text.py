"""Format counts and lists for messages."""

from collections.abc import Iterable, Sequence

MAX_EXAMPLE_LENGTH = 120


def format_count(count: int, singular: str, plural: str = "") -> str:
    """Return "1 image" or "2,000 images"."""
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def format_examples(values: Iterable[object], limit: int = 3) -> str:
    """Return the first `limit` values on one line: "a, b, c and more"."""
    values = list(values)
    examples = [" ".join(str(value).split())[:MAX_EXAMPLE_LENGTH] for value in values[:limit]]
    return ", ".join(examples) + (" and more" if len(values) > limit else "")


def format_list(names: Sequence[str]) -> str:
    """Return "a, b and c"."""
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def capitalize_first(text: str) -> str:
    """Capitalize the first letter only; `str.capitalize` lowercases the others."""
    return text[:1].upper() + text[1:]
