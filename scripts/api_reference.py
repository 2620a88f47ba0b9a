"""Write docs/api.md from the docstrings of the public names.

python -m scripts.api_reference
"""

import inspect
import re
import textwrap
from pathlib import Path
from typing import Any

import shortcut
import shortcut.checks

INTRODUCTION = """# API reference

Generated from the docstrings by `python -m scripts.api_reference`. Examples assume a dataset in
`images/`. [Configuration](configuration.md) describes every setting that is also a keyword.
"""


def render_reference() -> str:
    entries = [
        render_entry(f"{module.__name__}.{name}", getattr(module, name))
        for module in (shortcut, shortcut.checks)
        for name in sorted(module.__all__, key=lambda name: (name[0].isupper(), name))
    ]
    return "\n".join([INTRODUCTION, *entries])


def render_entry(name: str, value: Any) -> str:
    """Convert one numpydoc docstring to Markdown."""
    summary, *sections = re.split(r"(?m)^(\w[\w ]*)\n-{3,}\n", inspect.getdoc(value) or "")
    parts = [f"## {name}", summary.strip()]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title == "Examples":
            parts.append(f"```pycon\n{body.strip()}\n```")
        else:
            items = re.split(r"(?m)^(?=\S)", body.strip())[1:]
            parts += [f"**{title}**", "\n".join(map(render_item, items))]
    return "\n\n".join(parts) + "\n"


def render_item(item: str) -> str:
    """Convert "name : type" and its indented description to a list item."""
    heading, _, description = item.partition("\n")
    name, _, type_name = heading.partition(" : ")
    text = f"- `{name}`" + f" ({type_name})" * bool(type_name) + ":" * bool(description.strip())
    return f"{text}\n{textwrap.indent(textwrap.dedent(description), '  ')}".rstrip()


if __name__ == "__main__":
    Path(__file__).parents[1].joinpath("docs/api.md").write_text(render_reference())
