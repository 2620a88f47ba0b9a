"""Find undeclared patient IDs in columns, directory names and file names."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from shortcut.data.dataset import Dataset
from shortcut.groups.name_fields import MIN_REPEATED_IDS, NamePattern, list_name_patterns
from shortcut.groups.sequences import FRAME_TERMS
from shortcut.utils.identifiers import (
    CASE_TERMS,
    ID_TERMS,
    LESION_TERMS,
    PATIENT_TERMS,
    SUBJECT_TERMS,
    encode_strings,
    normalize_id,
)

_SUBJECT_TERMS = f"{PATIENT_TERMS}|{SUBJECT_TERMS}|{CASE_TERMS}|{LESION_TERMS}|mrn|pid"
_SUBJECT_COLUMN = re.compile(rf"(?i)({_SUBJECT_TERMS}|study)[\W_]*({ID_TERMS})?")
_ID_COLUMN = re.compile(r"(?i:(^|[\W_])u?id)$|[a-z]I[Dd]$")
_CODE = re.compile(r"[A-Za-z]+[-_ ]?\d+")
_ID_PREFIX = re.compile(rf"(?i)(?<![a-z])(?:{_SUBJECT_TERMS}|sub|p)[-_ ]?(?=\d)")
_DATE = re.compile(r"(19|20)\d\d[-_.]?[01]\d[-_.]?[0-3]\d")
_NON_SUBJECT = re.compile(
    rf"(?i)({FRAME_TERMS}|site|hospital|cent(er|re)|cam(era)?|scanner|device|batch|class|fold|aug)"
    r"[-_ ]?\d+"
)

MIN_UNIT_COUNT, MAX_MEAN_UNIT_SIZE = 15, 30
"""Fewer or larger groups are as likely to be sites or batches, which must remain testable cues."""
MIN_LABEL_PURITY = 0.2
MAX_ACCIDENTAL_REPEAT_FRACTION = 0.01


@dataclass(frozen=True, eq=False)
class InferredIds:
    """A candidate for the patient ID.

    Attributes
    ----------
    source : str
        Where it was found, for messages.
    option : str
        The command-line option that would declare it.
    is_named : bool
        Whether its column or prefix is named like an ID, as in `person12`.
    is_from_path : bool
    has_counter : bool
        Whether it includes the last number of the file names, which often restarts per split.
    ids, codes : ndarray, shape (images,)
        Each image's ID as text ("" if none) and as an integer (-1 if none).
    label_purity : float
        The agreement of labels within an ID, from 0 for chance to 1.
    """

    source: str
    option: str
    is_named: bool
    is_from_path: bool
    has_counter: bool
    ids: np.ndarray
    codes: np.ndarray
    label_purity: float

    @property
    def id_count(self) -> int:
        return int(self.codes.max()) + 1

    @property
    def is_fine_grained(self) -> bool:
        mean_size = (self.codes >= 0).sum() / self.id_count
        return bool(self.id_count >= MIN_UNIT_COUNT and mean_size <= MAX_MEAN_UNIT_SIZE)

    @property
    def defines_units(self) -> bool:
        """Whether the images of one ID count as one observation, which prevents false alarms."""
        if self.is_named:
            return self.id_count >= MIN_REPEATED_IDS
        is_plausible = self.is_from_path and self.is_fine_grained and not self.has_counter
        return is_plausible and self.label_purity > MIN_LABEL_PURITY


class _Candidate(NamedTuple):
    source: str
    option: str
    is_named: bool
    is_from_path: bool
    has_counter: bool
    values: pd.Series


def has_patient_ids(codes: np.ndarray) -> bool:
    """Return whether IDs repeat more often than a few clerical errors in image IDs would."""
    sizes = np.bincount(codes[codes >= 0])
    return bool(sizes[sizes > 1].sum() > MAX_ACCIDENTAL_REPEAT_FRACTION * sizes.sum())


def infer_ids(data: Dataset) -> list[InferredIds]:
    """Return each distinct grouping of the images that may be patients, the most likely first."""
    labels = pd.factorize(data.images["label"])[0]
    by_partition: dict[bytes, InferredIds] = {}
    for candidate in _list_candidates(data):
        # After an ID, the last number counts its images. Equal slice numbers would look alike.
        if candidate.has_counter and any(ids.is_from_path for ids in by_partition.values()):
            continue
        indices, spellings = pd.factorize(candidate.values.fillna(""))
        ids = np.array([normalize_id(text) for text in spellings], dtype=object)[indices]
        if not candidate.is_from_path and len(spellings) < MIN_UNIT_COUNT:
            continue  # a column called `study` or `case` with few values holds cohorts
        if not candidate.is_named:  # a value on many images is a prefix or a site
            max_fraction = 0.1 if len(spellings) < MIN_UNIT_COUNT else 0.25
            ids[
                np.bincount(indices)[indices] > max(max_fraction * len(ids), MAX_MEAN_UNIT_SIZE)
            ] = ""
        codes = encode_strings(ids.tolist())
        sizes = np.bincount(codes[codes >= 0])
        repeated = sizes[sizes > 1]
        repeats_often = len(repeated) >= MIN_REPEATED_IDS and repeated.sum() >= len(ids) / 20
        if len(repeated) and (candidate.is_named or repeats_often):
            inferred = InferredIds(*candidate[:5], ids, codes, _compute_purity(codes, labels))
            by_partition.setdefault(pd.factorize(codes)[0].tobytes(), inferred)
    return sorted(by_partition.values(), key=lambda ids: (not ids.is_named, -ids.label_purity))


def _list_candidates(data: Dataset) -> Iterator[_Candidate]:
    for name, values in data.columns.items():
        is_named = bool(_SUBJECT_COLUMN.fullmatch(name))
        if is_named or _ID_COLUMN.search(name) or all(map(_CODE.fullmatch, values.iloc[:50])):
            option = f"--group {shlex.quote(name)}"
            yield _Candidate(f"the column {name}", option, is_named, False, False, values)

    paths = data.images["path"].tolist()
    names = [path.rpartition("/")[2] for path in paths]
    depth = max(path.count("/") for path in paths)
    prefix_matches = map(_ID_PREFIX.search, paths[:: len(paths) // 500 + 1])
    named_patterns = [rf"({prefix}\d+)" for prefix in sorted({m[0] for m in prefix_matches if m})]
    searches = [
        *(("the paths", NamePattern(regex), paths) for regex in named_patterns),
        *(("the directory names", _get_directory_pattern(n), paths) for n in range(depth)),
        *(("the file names", pattern, names) for pattern in list_name_patterns(names)),
    ]
    for source, (regex, has_counter), texts in searches:
        found = [match[1] if match else "" for match in map(re.compile(regex).search, texts)]
        plausible = {
            text
            for text in set(found) - {*data.classes, ""}
            if (texts is paths or re.search(r"\d", text))
            and not (_DATE.search(text) or _NON_SUBJECT.fullmatch(text))
        }
        values = pd.Series([text if text in plausible else "" for text in found], dtype=object)
        option = f"--group-pattern {shlex.quote(regex)}"
        yield _Candidate(source, option, regex in named_patterns, True, has_counter, values)


def _get_directory_pattern(depth: int) -> NamePattern:
    return NamePattern(f"^{'[^/]+/' * depth}([^/]+)/")


def _compute_purity(codes: np.ndarray, labels: np.ndarray) -> float:
    """Return Cohen's kappa of the labels of consecutive images with the same code."""
    order = np.argsort(codes, kind="stable")
    codes, labels = codes[order], labels[order]
    is_same_id = (codes[1:] == codes[:-1]) & (codes[1:] >= 0)
    valid_labels = labels[codes >= 0]
    chance = ((np.bincount(valid_labels) / len(valid_labels)) ** 2).sum()
    agreement = (labels[1:] == labels[:-1])[is_same_id].mean()
    return float((agreement - chance) / (1 - chance)) if chance < 1 else 1.0
