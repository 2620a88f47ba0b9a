"""Display the Python keywords that library messages name as command-line options."""

import re
from collections.abc import Collection
from contextvars import ContextVar

available_options: ContextVar[Collection[str]] = ContextVar("available_options", default=())
"""The options of the running command."""

_KEYWORD = re.compile(r"`(\w+)=([^`]*)`")
_PLAIN_STRING = re.compile(r"^'([\w:.,/=-]+)'$")


def replace_keywords(message: str) -> str:
    """Rewrite each `keyword=value` in `message` as an option if there is one, or a config key."""
    return _KEYWORD.sub(_format_option, message)


def _format_option(match: re.Match[str]) -> str:
    keyword, value = match.groups()
    option = "--" + keyword.replace("_", "-")
    if option not in available_options.get():
        value = value.lower() if value in ("True", "False") else value
        return f"`{f'{keyword}: {value}'.strip()}` (in a --config file)"
    if value in ("", "True"):
        return option
    if value == "False":
        return f"--no-{option[2:]}"
    return f"{option} " + _PLAIN_STRING.sub(r"\1", value)
