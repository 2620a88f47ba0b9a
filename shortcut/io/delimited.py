"""Parse delimited text into a grid of cells."""

__lazy_modules__ = ["clevercsv"]

import csv
import re
import statistics
from io import BytesIO, StringIO
from itertools import islice

import pandas as pd
from clevercsv import Detector

from shortcut.io.cells import unescape_formulas
from shortcut.io.row_types import FILE_NAME, SAMPLE_ROW_COUNT
from shortcut.io.table_structure import extract_table

_DELIMITERS = [",", ";", "\t", "|"]
_MAX_SAMPLE_LENGTH = 2**20
# The csv module rejects cells of over 131,072 characters, and its limit is process-wide.
_LONG_CELL = re.compile(r'(?<![^,;\t|\r\n])(?:"(?:[^"]|""){1000,}+"?|[^,;\t|"\r\n]{1000,})')
_CHUNK_ROW_COUNT = 50_000
"""Limits the number of rows that are held as Python strings at one time."""


def parse_delimited(text: str, notes: list[str]) -> pd.DataFrame:
    """Parse `text` that is delimited by commas, semicolons, tabs, vertical bars or spaces."""
    sample = _LONG_CELL.sub("x", text[:_MAX_SAMPLE_LENGTH])
    lines = list(islice(StringIO(sample, newline=""), SAMPLE_ROW_COUNT))
    delimiter = _detect_delimiter([line for line in lines if not line.startswith("# ")] or lines)
    field_counts = list(map(len, _split_lines(lines, delimiter)))
    if not any(field_counts):
        raise ValueError("it is empty")
    chunks = pd.read_csv(
        BytesIO(text.encode()),
        sep=r"\s+" if delimiter == " " else delimiter,
        names=range(max(field_counts) + 1),
        dtype=str,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=delimiter != "\t" and f'{delimiter} "' in sample,
        chunksize=_CHUNK_ROW_COUNT,
    )
    cells = pd.concat(chunks).apply(unescape_formulas)
    return extract_table(cells, notes, field_counts)


def _detect_delimiter(lines: list[str]) -> str:
    """Return the detected delimiter. A space is one only if most lines have no other."""
    dialect = Detector().detect("".join(lines), delimiters=_DELIMITERS)
    delimiter = (dialect and dialect.delimiter) or ","
    lines = [line for line in lines if line.strip()]
    if (
        len(lines) < 2
        or sum(len(row) > 1 for row in _split_lines(lines, delimiter)) > len(lines) / 2
    ):
        return delimiter
    rows = _split_lines(lines, " ")
    width = statistics.mode(map(len, rows[1:]))
    has_header = len(rows[0]) > 1 or width > 2
    # A file name alone is a row whose other cells are blank.
    widths = [len(row) for row in rows[1:] if len(row) > 1 or not FILE_NAME.fullmatch(row[0])]
    is_regular = len(widths) - widths.count(width) <= len(rows) // 10 + (width > 2)
    is_name_list = width == 2 and all(
        FILE_NAME.fullmatch(row[-1]) and not row[0].isdigit() and not FILE_NAME.fullmatch(row[0])
        for row in rows[1:]
    )
    return " " if width > 1 and has_header and is_regular and not is_name_list else delimiter


def _split_lines(lines: list[str], delimiter: str) -> list[list[str]]:
    if delimiter == " ":
        lines = [line.strip() for line in lines]
    return list(csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter == " "))
