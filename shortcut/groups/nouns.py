"""What messages call a group of images."""

import re

from shortcut.data.dataset import Dataset
from shortcut.data.frames import get_declared_groups
from shortcut.io.formats import VIDEO_SUFFIXES, get_image_suffix

_NOUN_PATTERNS = {
    "patient": r"patient|(?<![a-z])(pt|pat|pid|mrn)(?![a-z])",
    "lesion": "lesion",
    "participant": "participant",
    "subject": "subj",
    "clip": "clip",
    "video": "video",
    "volume": "volume",
    "slide": "slide|wsi",
    "specimen": "specimen",
    "animal": "animal",
    "plant": "plant",
    "tree": r"(?<![a-z])tree",
    "plot": "plot",
    "case": r"(?<![a-z])case",
    "exam": "exam(?!ple)|study",
    "scan": r"scan(?!ner)|series",
    "session": "session",
    "site": "site|hospital",
}
"""Each noun, whose plural adds "s", and the column names that imply it. The widest come first."""


def get_group_noun(data: Dataset) -> str:
    """Return the singular noun for the groups of `data`, by their column or file format."""
    names = " ".join(data.group_columns).lower()
    nouns = (noun for noun, pattern in _NOUN_PATTERNS.items() if re.search(pattern, names))
    if noun := next(nouns, None):
        return noun
    if (get_declared_groups(data) != "").any():
        return "group"
    suffixes = set(map(get_image_suffix, set(data.images.get("sequence", ())) - {""}))
    if not suffixes:
        return "subject"
    return "clip" if suffixes <= VIDEO_SUFFIXES else "volume"
