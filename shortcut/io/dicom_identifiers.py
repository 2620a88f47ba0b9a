"""Read the identifying elements of DICOM files, without their pixel data."""

__lazy_modules__ = ["pydicom.filereader", "pydicom.tag"]

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
from pydicom.filereader import read_partial
from pydicom.tag import BaseTag, Tag

ID_KEYWORDS = (
    "PatientID",
    "IssuerOfPatientID",
    "StudyInstanceUID",
    "SeriesInstanceUID",
    "AccessionNumber",
)


def read_dicom_identifiers(files: Sequence[Path]) -> pd.DataFrame:
    """Return a row per file and a column per keyword of `ID_KEYWORDS`; "" if it is missing."""
    tags: list[BaseTag | int] = [Tag(keyword) for keyword in ID_KEYWORDS] if files else []
    last_tag = int(max(tags, default=0))

    def read_header(path: Path) -> list[str]:
        try:
            with path.open("rb") as file:
                header = read_partial(
                    file, lambda tag, *_: int(tag) > last_tag, force=True, specific_tags=tags
                )
            return [str(header.get(keyword) or "") for keyword in ID_KEYWORDS]
        except Exception:  # a corrupt file is reported later, when it is decoded
            return [""] * len(ID_KEYWORDS)

    with ThreadPoolExecutor() as executor:
        rows = list(executor.map(read_header, files, buffersize=256))
    return pd.DataFrame(rows, columns=ID_KEYWORDS, dtype=str)
