"""Parse JSON, XML and YAML annotation files, and turn their defects into InputError."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import yaml

from shortcut.exceptions import InputError
from shortcut.io.tables import read_text
from shortcut.utils.files import write_atomically
from shortcut.utils.text import format_examples

PARSE_ERRORS = (
    ArithmeticError,
    AttributeError,
    LookupError,
    OSError,
    RecursionError,
    TypeError,
    ValueError,
    ElementTree.ParseError,
    yaml.YAMLError,
)


@contextmanager
def translate_parse_errors(location: str) -> Iterator[None]:
    """Raise InputError for a malformed document. `location` is its file, and line or record."""
    try:
        yield
    except InputError:
        raise
    except PARSE_ERRORS as error:
        reason = getattr(error, "strerror", None) or str(error)
        if isinstance(error, KeyError):
            reason = f"the field {error} is missing"
        elif isinstance(error, TypeError | AttributeError):
            reason = f"a value has the wrong type ({error})"
        raise InputError(
            f"Cannot read the annotations in {location}: {format_examples([reason]).rstrip('.')}. "
            "Correct the file, or skip it with `exclude=`."
        ) from error


class _TreeBuilder(ElementTree.TreeBuilder):
    def doctype(self, name: str, pubid: str | None, system: str | None) -> None:
        """Refuse a DTD, which is the only source of recursive and external entities."""
        raise ValueError("it has a DOCTYPE declaration, which is not allowed")


def read_xml(path: Path) -> ElementTree.Element:
    parser = ElementTree.XMLParser(target=_TreeBuilder())
    return ElementTree.fromstring(read_text(path).lstrip(), parser)


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def read_yaml(path: Path) -> Any:
    """Read every scalar as a string, so that the class names `no` and `01` stay as they are."""
    return yaml.load(read_text(path), yaml.BaseLoader)


def read_lines(path: Path) -> list[str]:
    """Return the stripped lines that are not blank."""
    return [line.strip() for line in read_text(path).splitlines() if line.strip()]


def get_child_text(element: ElementTree.Element, tag: str) -> str:
    """Return the stripped text of the child `tag`; raise KeyError if it is absent or empty."""
    if text := element.findtext(tag, "").strip():
        return text
    raise KeyError(tag)


def set_child_text(element: ElementTree.Element, tag: str, value: object) -> None:
    child = element.find(tag)
    (ElementTree.SubElement(element, tag) if child is None else child).text = str(value)


def write_xml(path: Path, element: ElementTree.Element) -> None:
    ElementTree.indent(element)
    write_atomically(path, ElementTree.tostring(element, encoding="unicode") + "\n")


def write_json(path: Path, document: Any) -> None:
    write_atomically(path, json.dumps(document))
