"""Parse the JSON forms of a table: records, a mapping of files, and annotation tools' exports."""

import json
from io import StringIO
from typing import Any

from shortcut.io.cells import format_cell

type Record = dict[str, Any]


def parse_json_records(text: str) -> list[dict[str, str]]:
    """Return the rows of a JSON document or of JSON Lines, as text."""
    try:
        records = _convert_document(json.loads(text))
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise ValueError(f"line {error.lineno} is not JSON ({error.msg})") from error
        records = _parse_lines(text)
    if not records or not all(isinstance(record, dict) for record in records):
        raise ValueError("it must contain one JSON object per image")
    return [flatten_record(_convert_label_studio_task(record)) for record in records]


def flatten_record(record: Record, prefix: str = "") -> dict[str, str]:
    """Return the JSON object `record` as one row of text, with dotted keys for nested objects."""
    row: dict[str, str] = {}
    for key, value in record.items():
        if isinstance(value, dict) and value.keys() == {"choices"}:  # Label Studio's JSON-MIN
            value = value["choices"]
        if isinstance(value, dict):
            row |= flatten_record(value, f"{prefix}{key}.")
        else:
            row[f"{prefix}{key}"] = format_cell(value)
    return row


def _parse_lines(text: str) -> list[Any]:
    records = []
    for line_number, line in enumerate(StringIO(text, newline=None), 1):
        try:
            records += [json.loads(line)] if line.strip() else []
        except json.JSONDecodeError as error:
            raise ValueError(f"line {line_number} is not JSON ({error.msg})") from error
    return records


def _convert_document(document: Any) -> list[Any]:
    """Return the records of an array, or of a mapping from files to values or the reverse."""
    match document:
        case list():
            return [{"file": item} if isinstance(item, str) else item for item in document]
        case {"labels": dict(labels)}:  # FiftyOne
            classes = document.get("classes") or []
            return [{"file": key, "label": _get_class(labels[key], classes)} for key in labels]
        case dict() if all(isinstance(value, dict) for value in document.values()):
            return [{"file": key} | value for key, value in document.items()]
        case dict() if all("." in key for key in document):
            return [{"file": key, "label": value} for key, value in document.items()]
        case dict() if all(isinstance(value, list) for value in document.values()):
            if all(isinstance(item, str) for items in document.values() for item in items):
                return [{"file": file, "key": key} for key in document for file in document[key]]
            return next(iter(document.values())) if len(document) == 1 else []
    return [document]


def _get_class(value: Any, classes: list[str]) -> Any:
    """Resolve a FiftyOne label: a class index, a name, an object with a label, or a list."""
    match value:
        case list():
            return [_get_class(item, classes) for item in value]
        case {"label": label}:
            return _get_class(label, classes)
        case int() if 0 <= value < len(classes):
            return classes[value]
    return value


def _convert_label_studio_task(record: Record) -> Record:
    """Return a task's data and its last annotation's choices. Other records are unchanged."""
    match record:
        case {"data": dict(data), "annotations": list(annotations)}:
            completed = [item for item in annotations if not item.get("was_cancelled")]
            results = completed[-1].get("result", []) if completed else []
            return data | {
                result.get("from_name", "choice"): result["value"]["choices"]
                for result in results
                if "choices" in result.get("value", {})
            }
    return record
