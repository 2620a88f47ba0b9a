"""Charts, galleries and tables as plain data, which the report's templates display."""

from dataclasses import dataclass
from typing import Literal

from shortcut.schema.estimates import Estimate

Section = Literal["", "saliency"]
"""The part of the page for an exhibit of the assessment. "" is the part about the model."""


@dataclass(frozen=True)
class Bar:
    """One row of a chart: an estimate per series (None if unmeasured) and an optional data URI."""

    name: str
    values: tuple[Estimate | None, ...]
    picture: str | None = None


@dataclass(frozen=True)
class Chart:
    """Horizontal bars from 0 to 1, or to the largest value if that is above 1."""

    title: str
    series: tuple[str, ...]
    bars: tuple[Bar, ...]
    chance: float | None = None
    caption: str = ""
    section: Section = ""
    type: Literal["chart"] = "chart"


@dataclass(frozen=True)
class Histogram:
    """For each class or split, the fraction of its images in each bin.

    `bins` are categories if `is_categorical`, and otherwise the lower edges of ranges.
    """

    title: str
    bins: tuple[str, ...]
    shares: dict[str, tuple[float, ...]]
    caption: str = ""
    is_categorical: bool = False
    type: Literal["histogram"] = "histogram"


@dataclass(frozen=True)
class Tile:
    """One image, or several to be displayed in a row, as data URIs."""

    pictures: tuple[str, ...]
    caption: str = ""
    path: str = ""
    label: str = ""
    split: str = ""


@dataclass(frozen=True)
class Gallery:
    title: str
    tiles: tuple[Tile, ...]
    caption: str = ""
    section: Section = ""
    type: Literal["gallery"] = "gallery"


@dataclass(frozen=True)
class Table:
    title: str
    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    caption: str = ""
    section: Section = ""
    type: Literal["table"] = "table"


Exhibit = Chart | Histogram | Gallery | Table
