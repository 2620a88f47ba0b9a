"""Cues from image sizes, header fields and pixel statistics."""

import pandas as pd

from shortcut.features.pixel_statistics import COLOR_STATISTICS, PIXEL_STATISTICS
from shortcut.stats.association import Cue

SOURCE_FIELDS = (
    *("camera", "scanner", "institution", "station"),
    *("location", "modality", "view", "software"),
)
"""These come first, because the first of several correlated cues names the merged finding."""
_FIELDS_OF_OTHER_CHECKS = {"capture_time", *PIXEL_STATISTICS}
_CATEGORICAL_NUMBERS = {"orientation", "flash", "bit_depth"}
_DISPLAY_NAMES = {"jpeg_tables": "JPEG compression", "mode": "colour mode", "iso": "ISO"}


def create_header_cues(properties: pd.DataFrame) -> list[Cue]:
    """Return a cue for each header field that varies, and for whether a number is missing."""
    width, height = properties["width"], properties["height"]
    fields = {name: properties[name] for name in SOURCE_FIELDS if name in properties}
    fields["size"] = width.astype(str) + "x" + height.astype(str)
    fields |= {name: properties[name] for name in properties if name not in _FIELDS_OF_OTHER_CHECKS}
    fields["aspect_ratio"] = (width / height).round(3)

    cues = []
    for name, values in fields.items():
        if values.nunique(dropna=False) == 1:
            continue
        display_name = _DISPLAY_NAMES.get(name, name.replace("_", " "))
        if pd.api.types.is_numeric_dtype(values) and name not in _CATEGORICAL_NUMBERS:
            cues.append(Cue(name, values.to_numpy(dtype=float), "number", noun=display_name))
            if values.hasnans:
                cues.append(_create_missingness_cue(name, display_name, values))
        else:
            text = values.map(lambda value: f"{value:g}" if isinstance(value, float) else value)
            levels = text.mask(values.isna(), "missing").to_numpy(object)
            cues.append(Cue(name, levels, "category", noun=display_name))
    if "capture_time" in properties and properties["capture_time"].hasnans:
        cues.append(_create_missingness_cue("time stamp", "time stamp", properties["capture_time"]))
    return cues


def create_pixel_cues(properties: pd.DataFrame) -> list[Cue]:
    """Return a cue per pixel statistic. The three color statistics are reported as "colour"."""
    return [
        Cue(
            name,
            properties[name].to_numpy(),
            "number",
            family="colour" if name in COLOR_STATISTICS else name,
        )
        for name in PIXEL_STATISTICS
    ]


def _create_missingness_cue(name: str, display_name: str, values: pd.Series) -> Cue:
    return Cue(
        f"{name} is missing",
        values.isna().to_numpy(),
        "flag",
        statement=f"The {display_name} is missing",
        sources=(name,),
    )
