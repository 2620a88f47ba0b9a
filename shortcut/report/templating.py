"""The Jinja environment that renders the pages, the figures and methods.md."""

import base64
import hashlib
import re
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape
from markupsafe import Markup, escape

from shortcut.report import chart_layout, formatting
from shortcut.schema import format_estimate
from shortcut.utils.text import capitalize_first, format_count, format_list


def render_template(name: str, **variables: Any) -> str:
    return _create_environment().get_template(name).render(variables)


def render_page(
    name: str, styles: tuple[str, ...], scripts: tuple[str, ...], **variables: Any
) -> str:
    """Render a page with inline assets. Its content security policy allows only `scripts`."""
    style, script = ("".join(map(_read_asset, names)) for names in (styles, scripts))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return render_template(
        name, style=Markup(style), script=Markup(script), script_digest=digest, **variables
    )


def _read_asset(name: str) -> str:
    return (files(__package__) / "templates" / name).read_text(encoding="utf-8")


def _mark_up_code(text: str) -> Markup:
    """Escape `text`, and convert its `backticks` to code elements."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def _format_length(fraction: float) -> str:
    """Return a CSS percentage from 0 to 100."""
    return f"{min(max(fraction, 0), 1):.1%}"


def _restrict_to_data_uri(source: str) -> str:
    """A report.json may come from anywhere, and must not make the page load another resource."""
    return source if source.startswith("data:image/") else "data:,"


@cache
def _create_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=select_autoescape(("html", "svg")),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.globals.update(charts=chart_layout, formatting=formatting)
    environment.filters.update(
        capitalize_first=capitalize_first,
        format_count=format_count,
        format_estimate=format_estimate,
        format_length=_format_length,
        format_list=format_list,
        mark_up_code=_mark_up_code,
        restrict_to_data_uri=_restrict_to_data_uri,
    )
    return environment
