"""Patient IDs that must not be shown: read from DICOM headers, hashed, and pseudonymized."""

from pathlib import Path

import numpy as np
import pandas as pd

from shortcut.data.columns import (
    normalize_column_name,
)
from shortcut.data.load_log import LoadLog
from shortcut.data.placeholders import (
    clear_default_values,
    clear_placeholders,
    find_default_header_ids,
)
from shortcut.io.dicom_identifiers import ID_KEYWORDS, read_dicom_identifiers
from shortcut.io.formats import remove_image_suffix, split_frame_name
from shortcut.io.pseudonyms import create_pseudonym, pseudonymize_id
from shortcut.utils.identifiers import (
    normalize_id,
)

_DICOM_KEYWORDS = {normalize_column_name(keyword): keyword for keyword in ID_KEYWORDS}
_DICOM_SUFFIXES = (".dcm", ".dicom", ".ima")


def read_declared_header_ids(
    paths: pd.Series, root: Path, name: str, log: LoadLog
) -> pd.Series | None:
    """Return the digests of the DICOM element `name`; None if no file has such an element."""
    if keyword := _DICOM_KEYWORDS.get(normalize_column_name(name)):
        headers = _read_headers(paths, root)
        if headers[keyword].ne("").any():
            return _encode_header_ids(headers, keyword, log)
    return None


def infer_header_ids(paths: pd.Series, root: Path, log: LoadLog) -> pd.Series:
    """Return the digest of each file's PatientID; "" if it has none or an anonymizer's default."""
    headers = _read_headers(paths, root)
    ids = _encode_header_ids(headers, "PatientID", log)
    studies = headers["StudyInstanceUID"].mask(headers["StudyInstanceUID"] == "", paths)
    return clear_default_values(ids, find_default_header_ids(ids, studies), "PatientID", log)


def hash_ids(ids: pd.Series) -> pd.Series:
    """Return digests that are equal wherever `ids` are, also across datasets."""
    return ids.map({text: pseudonymize_id(text) for text in ids.unique()}).astype(str)


def create_pseudonyms(ids: pd.Series, paths: pd.Series, root: Path | None) -> dict[str, str]:
    """Map each ID to a pseudonym that is derived from its first path, or else its row number."""
    first_rows = pd.DataFrame({"id": ids, "path": paths})[ids != ""]
    first_rows = first_rows.sort_values("path", kind="stable").drop_duplicates("id")
    # The counter separates patients that are listed under one path, or under none.
    counters = first_rows.groupby("path").cumcount()
    return {
        group: create_pseudonym(f"{path} {counter}", root and root / split_frame_name(path)[0])
        for group, path, counter in zip(first_rows["id"], first_rows["path"], counters, strict=True)
    }


def _read_headers(paths: pd.Series, root: Path) -> pd.DataFrame:
    """Return the identifying DICOM elements for each of `paths`; "" for other formats."""
    files = [split_frame_name(path)[0] for path in paths]
    names = [file for file in dict.fromkeys(files) if _may_be_dicom(file)]
    headers = read_dicom_identifiers([root / name for name in names])
    return headers.set_axis(names).reindex(files).fillna("").set_axis(paths.index)


def _may_be_dicom(path: str) -> bool:
    return path.lower().endswith(_DICOM_SUFFIXES) or remove_image_suffix(path) == path


def _encode_header_ids(headers: pd.DataFrame, keyword: str, log: LoadLog) -> pd.Series:
    """Return the digests of one element. A PatientID is unique only within its issuer."""
    ids = clear_placeholders(headers[keyword], log)
    if keyword == "PatientID" and headers["IssuerOfPatientID"].ne("").any():
        issuers = headers["IssuerOfPatientID"].replace("", np.nan)
        issuers = issuers.fillna(issuers.groupby(ids).transform("first"))
        ids = ids.mask((ids != "") & issuers.notna(), issuers + "/" + ids.map(normalize_id))
    return hash_ids(ids)
