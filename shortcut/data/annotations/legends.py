"""Read the file that names the class of each mask value."""

import json
import posixpath
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from shortcut.data.annotations.documents import read_json, read_lines, translate_parse_errors
from shortcut.data.columns import normalize_column_name
from shortcut.data.listing import Listing
from shortcut.io.tables import read_table

_COLOR_FLAG = 1 << 24  # keeps colors apart from indices and gray levels
_BACKGROUND_NAME = re.compile(r"_*(background|bg|void|unlabell?ed|unknown|ignore)_*", re.IGNORECASE)
_LEGEND_FILE = re.compile(
    r"(^|/)(dataset\.json|(labelmap|classes|class_names)\.txt|(_classes|\w*class_dict\w*)\.csv)$"
)


@dataclass(frozen=True)
class Legend:
    """The class name of each mask value, read from `files`. `content` is what to write again."""

    names: dict[int, str]
    files: list[str]
    content: bytes

    @property
    def file_name(self) -> str:
        return posixpath.basename(self.files[0])

    @property
    def background_values(self) -> frozenset[int]:
        return frozenset(v for v, name in self.names.items() if _BACKGROUND_NAME.fullmatch(name))


def encode_color(colors: Any) -> np.ndarray:
    """Map RGB values of shape (..., 3) to integers. A gray is its level, as in a gray mask."""
    red, green, blue = np.moveaxis(np.asarray(colors, dtype=np.int32), -1, 0)
    is_gray = (red == green) & (green == blue)
    return np.where(is_gray, red, _COLOR_FLAG | red << 16 | green << 8 | blue)


def format_value(value: int) -> str:
    """Return "3" for an index or a gray level, and "#ff0000" for a color."""
    return f"#{value - _COLOR_FLAG:06x}" if value >= _COLOR_FLAG else str(value)


def read_legend(root: Path, listing: Listing) -> Legend | None:
    """Return the first legend in `listing`. Its copies in other splits count as read."""
    files = list(filter(_LEGEND_FILE.search, [*listing.json, *listing.tables, *listing.text]))
    for file in files:
        path = root / file
        with translate_parse_errors(file):
            content = path.read_bytes()
            if path.suffix == ".json":
                labels = read_json(path).get("labels", {})
                # The other keys list the original files.
                names, content = _parse_labels(labels), json.dumps({"labels": labels}).encode()
            else:
                names = _read_table(path) if path.suffix == ".csv" else _read_list(path)
        if names:
            return Legend(names, [f for f in files if posixpath.basename(f) == path.name], content)
    return None


def _parse_labels(labels: dict[str, Any]) -> dict[int, str]:
    """Parse {"1": "liver"} of the Medical Segmentation Decathlon, or nnU-Net's {"liver": 1}."""
    if all(key.isdigit() for key in labels):
        return {int(key): str(name) for key, name in labels.items()}
    # A list is a region that joins several values.
    return {int(value): name for name, value in labels.items() if not isinstance(value, list)}


def _read_table(path: Path) -> dict[int, str]:
    """Read the columns `name,r,g,b`, or Roboflow's `Pixel Value,Class`."""
    table = read_table(path).rename(columns=normalize_column_name)
    name_columns = [name for name in ("name", "class", "classnames") if name in table]
    if name_columns and {"r", "g", "b"} <= set(table):
        values = encode_color(table[["r", "g", "b"]].astype(int)).tolist()
    elif name_columns and "pixelvalue" in table:
        values = table["pixelvalue"].astype(int).tolist()
    else:
        return {}
    return dict(zip(values, table[name_columns[0]].str.strip(), strict=True))


def _read_list(path: Path) -> dict[int, str]:
    """Read a name per index, each with an optional color as in CVAT's `name:r,g,b::`."""
    entries = [line.split(":") for line in read_lines(path) if not line.startswith("#")]
    # labelme2voc lists the value -1 first.
    entries = [entry for entry in entries if entry[0] != "__ignore__"]
    names = {index: entry[0] for index, entry in enumerate(entries)}
    colors = {entry[0]: entry[1].split(",") for entry in entries if entry[1:] and "," in entry[1]}
    return names | {int(encode_color(list(map(int, rgb)))): name for name, rgb in colors.items()}
