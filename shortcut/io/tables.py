"""Read tables of any supported format as text, and write CSV files that are safe to open."""

import gzip
from pathlib import Path

import chardet
import pandas as pd

from shortcut.exceptions import InputError
from shortcut.io.cells import build_table, escape_formulas, format_column
from shortcut.io.delimited import parse_delimited
from shortcut.io.json_tables import parse_json_records
from shortcut.io.spreadsheets import read_workbook
from shortcut.utils.files import write_atomically

_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".jsonl", ".ndjson", *_WORKBOOK_SUFFIXES)
MAX_TABLE_BYTES = 2**31

# A table has few distinct non-ASCII characters, so each further candidate causes misreadings. Of
# 72 short Windows-1252 tables, chardet misread none with these, 1 with Shift JIS added, 5 with
# Windows-1251 added too, and 11 with all web encodings.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "gb18030"),
)


def read_table(path: str | Path, notes: list[str] | None = None) -> pd.DataFrame:
    """Read a table with every cell as text, so that IDs such as "007" and "NA" are preserved.

    Parameters
    ----------
    path : str or Path
        A CSV, TSV, Excel, OpenDocument, Parquet, JSON or JSON Lines file. Text may be gzipped.
    notes : list of str, optional
        Receives a message for each assumption, and for the rows and sheets that were skipped.

    Returns
    -------
    DataFrame
        Uniquely named string columns. Missing values are "".

    Raises
    ------
    InputError
        If the file is missing, malformed or in an unsupported format.
    """
    path, notes = Path(path), [] if notes is None else notes
    try:
        match Path(path.name.lower().removesuffix(".gz")).suffix:
            case ".parquet":  # as floats, integers above 2**53 would be rounded
                nullable = {"integer_object_nulls": True}
                return convert_to_text(pd.read_parquet(path, to_pandas_kwargs=nullable))
            case suffix if suffix in _WORKBOOK_SUFFIXES:
                return read_workbook(path, notes)
            case ".json" | ".jsonl" | ".ndjson":
                return convert_to_text(pd.DataFrame(parse_json_records(read_text(path, notes))))
            case ".numbers":
                raise ValueError("the .numbers format is not supported; save it as .xlsx or .csv")
            case _:
                return parse_delimited(read_text(path, notes), notes)
    except Exception as error:  # each parser raises its own exception types
        reason = getattr(error, "strerror", None) or " ".join(str(error).split())
        raise InputError(f"Cannot read the table {path}: {reason.rstrip('.')}.") from error


def write_table(path: str | Path, table: pd.DataFrame) -> None:
    """Write `table` to `path` as CSV, atomically."""
    write_atomically(Path(path), format_csv(table))


def format_csv(table: pd.DataFrame) -> str:
    """Return `table` as CSV, with spreadsheet formulas escaped."""
    escaped = table.set_axis(escape_formulas(pd.Series(table.columns, dtype=str)), axis=1)
    for index, (_, column) in enumerate(table.items()):
        if column.dtype.kind == "O":
            escaped.isetitem(index, escape_formulas(column))
    return escaped.to_csv(index=False, lineterminator="\r\n")


def read_text(path: Path, notes: list[str] | None = None) -> str:
    """Read a text file, which may be gzipped. A legacy encoding is named in `notes`."""
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        content = file.read(MAX_TABLE_BYTES + 1)
    if len(content) > MAX_TABLE_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_TABLE_BYTES // 2**30} GB")
    # The first non-ASCII byte can be in the last row, so `max_bytes` covers the whole file.
    encoding = chardet.detect(
        content, include_encodings=_ENCODINGS, no_match_encoding=None, max_bytes=MAX_TABLE_BYTES
    )["encoding"]
    if encoding is None:
        raise ValueError("its encoding is unknown; save it as UTF-8")
    if notes is not None and not encoding.lower().startswith(("utf", "ascii")):
        notes.append(f"assumed the encoding {encoding}. If text is garbled, save it as UTF-8")
    return content.decode(encoding)


def convert_to_text(dataframe: pd.DataFrame) -> pd.DataFrame:
    """Return `dataframe` in the form that `read_table` returns. A named index becomes a column."""
    if any(dataframe.index.names):
        dataframe = dataframe.reset_index(allow_duplicates=True)
    columns = {
        index: format_column(column.reset_index(drop=True))
        for index, (_, column) in enumerate(dataframe.items())
    }
    return build_table(pd.DataFrame(columns), [str(name) for name in dataframe.columns])
