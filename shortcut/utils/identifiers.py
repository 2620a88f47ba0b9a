"""Normalize and encode IDs, and define the column names that denote a subject."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np

# Case-folded placeholders that pandas, R, SQL and manual entry use for a missing value.
MISSING_VALUES = frozenset(
    {"", "nan", "<na>", "nat", "na", "n/a", "none", "null", "unknown", "?", "-"}
)

# Regex alternations for the units that own several images, from the widest to the narrowest.
PATIENT_TERMS = "patient|pat|pt"
SUBJECT_TERMS = "subject|subj|participant|person|individual|animal|donor"
CASE_TERMS = "case|plant|tree|specimen"
LESION_TERMS = "lesion|leaf|slide"
ID_TERMS = "id|uid|no|nr|num|number|code|key"

# Lowercase column names without separators that hold a group ID, in order of precedence.
GROUP_COLUMN_PATTERNS = (
    rf"({PATIENT_TERMS})({ID_TERMS})|patient|pid|mrn",
    rf"({SUBJECT_TERMS})({ID_TERMS})|participant",
    r"(patient|subject|participant)name",
    rf"group({ID_TERMS})?|subject",
    rf"({CASE_TERMS})({ID_TERMS})",
    rf"({LESION_TERMS})({ID_TERMS})",
)

_INTEGER = re.compile(r"0*([0-9]+)(?:\.0*)?")
_SCIENTIFIC = re.compile(r"([1-9])(?:[.,]([0-9]+))?[eE]\+([0-9]{1,2})")
# Spreadsheets mark a number as text with a leading apostrophe, or as the formula ="007".
_QUOTED = re.compile(r"""(?:=(?="))?['"`\u2018\u2019]+\s*(.*?)['"\u2019]*""")
# What databases, spreadsheets and DICOM anonymizers write in place of an ID, case-folded.
# `anon17` is an ID.
_PLACEHOLDER = re.compile(
    r"[\W_]*|-(1|9+)(\.0*)?|\\n|#(n/a|na|nv|[a-z/]+0?[!?])|n\.a\.?|x{3,}"
    r"|[\W_]*((patient|id)[\W_]*)?((anon([yi]m[a-z]*)?|de[\W_]?identified|redacted|removed|unknown"
    r"|unk|missing|undefined|unspecified|unassigned|dummy|empty|blank|nil|null|none|tbd"
    r"|not?[\W_]*(id|name|value|available|applicable|known|provided|recorded|specified))[\W_]*)"
    r"{1,3}(patient|id)?[\W_]*"
)
# Excel's General format writes integers of 12 or more digits in scientific notation.
_MIN_ROUNDED_EXPONENT = 11


def normalize_id(value: Any) -> str:
    """Return the canonical form of an ID, or "" if it is missing.

    A tuple is a composite ID, such as (site, number), and is missing if any part is.

    >>> [normalize_id(value) for value in (7, "007", 7.0, "'7", " P1", None, -1, "ANONYMOUS")]
    ['7', '7', '7', '7', 'p1', '', '', '']
    """
    if not isinstance(value, str):
        if hasattr(value, "tolist"):
            value = value.tolist()
        if isinstance(value, tuple | list):
            parts = [normalize_id(part) for part in value]
            return "/".join(parts) if all(parts) else ""
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        value = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    text = remove_invisible_characters(unicodedata.normalize("NFKC", value)).strip().casefold()
    if match := _QUOTED.fullmatch(text):
        text = match[1]
    if match := _INTEGER.fullmatch(text):
        return match[1]
    if (match := _SCIENTIFIC.fullmatch(text)) and len(match[2] or "") <= int(match[3]):
        return match[1] + (match[2] or "").ljust(int(match[3]), "0")  # R writes 100000 as 1e+05
    return "" if text in MISSING_VALUES or _PLACEHOLDER.fullmatch(text) else text


def remove_invisible_characters(text: str) -> str:
    """Remove control and format characters, such as a zero-width space or a byte order mark."""
    if text.isprintable():
        return text
    return "".join(c for c in text if c.isspace() or unicodedata.category(c) not in ("Cc", "Cf"))


def is_rounded_id(text: str) -> bool:
    """Return whether `text` is an integer whose last digits a spreadsheet has dropped.

    >>> [is_rounded_id(text) for text in ("2.02103E+11", "1e+05", "1.234E+3", "12E4")]
    [True, False, False, False]
    """
    match = _SCIENTIFIC.fullmatch(text.strip())
    if match is None or len(match[2] or "") >= int(match[3]):
        return False
    return "E" in text or int(match[3]) >= _MIN_ROUNDED_EXPONENT


def to_list(values: Iterable[Any]) -> list[Any]:
    """Convert a list, array, Series or tensor to a list of Python values."""
    return values.tolist() if hasattr(values, "tolist") else list(values)


def encode_strings(texts: list[str]) -> np.ndarray:
    """Return each string's rank among the sorted distinct strings; -1 for an empty string."""
    codes = {text: code for code, text in enumerate(sorted(set(texts) - {""}))} | {"": -1}
    return np.fromiter(map(codes.__getitem__, texts), np.int64, len(texts))


def encode_ids(ids: Iterable[Any]) -> np.ndarray:
    """Return an integer code per ID that is independent of row order; -1 for a missing ID.

    >>> encode_ids([7, "b", "007", None, 7.0]).tolist()
    [0, 1, 0, -1, 0]
    """
    return encode_strings([normalize_id(value) for value in to_list(ids)])
