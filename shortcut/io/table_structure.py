"""Find the header and the data rows in a grid of cells."""

import statistics
from collections.abc import Sequence

import pandas as pd

from shortcut.io.cells import build_table
from shortcut.io.row_types import SAMPLE_ROW_COUNT, TOTAL_PATTERN, RowTypes
from shortcut.utils.text import format_examples

type Rows = dict[int, list[str]]  # keyed by position in the grid


def extract_table(
    cells: pd.DataFrame, notes: list[str], field_counts: Sequence[int] = ()
) -> pd.DataFrame:
    """Return the table in `cells`, without titles, comments, units, totals and footers.

    `field_counts` gives the number of delimited fields in each leading row of a text file.
    What was assumed or skipped is appended to `notes`.
    """
    rows = _select_filled_rows(cells.head(SAMPLE_ROW_COUNT))
    if not rows:
        raise ValueError("it is empty")
    types = RowTypes(list(rows.values()))
    data_indices = [index for index, row in rows.items() if types.is_data(row)]
    # A narrow row with the right types, such as `Rows,24`, may still belong to the title.
    widths = {index: len(_list_filled_columns(rows[index])) for index in data_indices}
    data_start = next(
        (i for i in widths if 2 * widths[i] > statistics.median(widths.values())), None
    )
    header_index = _find_header(rows, data_start, types)
    if header_index is None:
        notes.append("it has no header, so its columns are named 'column 1' and so on")
        header, body = [""] * cells.shape[1], cells.iloc[data_indices[0] :]
    else:
        header, body = rows[header_index], cells.iloc[header_index + 1 :]
        if field_counts:
            header = _align_header(header[: field_counts[header_index]], body)
    skipped_indices = _find_annotation_rows(body, data_start or 0, types)
    if skipped_indices:
        numbers = format_examples((index + 1 for index in skipped_indices), 6)
        notes.append(f"skipped the comments, units or totals in row {numbers}")
        body = body.drop(skipped_indices)
    overflow_mask = body.iloc[:, len(header) :].ne("").any(axis=1)
    if overflow_mask.any():
        raise ValueError(
            f"row {overflow_mask.idxmax() + 1} has more cells than the header; "
            "quote the cells that contain the delimiter"
        )
    return build_table(body.iloc[:, : len(header)], [header[0].removeprefix("# "), *header[1:]])


def _select_filled_rows(cells: pd.DataFrame) -> Rows:
    rows = zip(cells.index, cells.to_numpy().tolist(), strict=True)
    return {index: row for index, row in rows if any(map(str.strip, row))}


def _find_header(rows: Rows, data_start: int | None, types: RowTypes) -> int | None:
    """Return the row above `data_start` that names the most columns; None if none names half."""
    spans = {index: _list_filled_columns(row) for index, row in rows.items()}
    if data_start is None:  # no column has a type, so only a title's width can identify it
        width = statistics.median_high(span[-1] for span in spans.values())
        return next(index for index, span in spans.items() if span[-1] >= width)
    data_spans = [span for index, span in spans.items() if index >= data_start]
    width = statistics.median_high(map(len, data_spans))

    def count_names(index: int) -> int:
        has_unnamed_index = spans[index][0] == data_spans[0][0] + 1  # as pandas writes it
        return min(len(set(map(str.strip, rows[index])) - {""}) + has_unnamed_index, width)

    candidates = [index for index in rows if index < data_start and count_names(index) > width / 2]
    # NumPy writes the header as a comment, which is then the last one.
    comments = [index for index in candidates if types.is_comment(rows[index])]
    candidates = [index for index in candidates if index not in comments] or comments[::-1]
    return max(
        candidates,
        key=lambda index: (count_names(index), types.has_column_name(rows[index])),
        default=None,
    )


def _list_filled_columns(row: list[str]) -> list[int]:
    return [index for index, cell in enumerate(row) if cell.strip()]


def _align_header(header: list[str], body: pd.DataFrame) -> list[str]:
    """Prepend a name for R's row names, if the rows have one more cell than `header`."""
    rows = _select_filled_rows(body.head(SAMPLE_ROW_COUNT)).values()
    has_row_names = sum(row[len(header)] != "" for row in rows) > 0.9 * len(rows)
    return ["", *header] if has_row_names else header


def _find_annotation_rows(body: pd.DataFrame, data_start: int, types: RowTypes) -> list[int]:
    """Return the positions of the comments, of descriptions above `data_start`, and of totals."""
    leading_columns = body.iloc[:, :2].apply(
        lambda cells: cells.str.lower().str.fullmatch(f"{TOTAL_PATTERN}|#.*")
    )
    indices = [
        index
        for index, row in _select_filled_rows(body[leading_columns.any(axis=1)]).items()
        if types.is_comment(row) or types.is_summary(row, is_last=False)
    ]
    leading_rows = _select_filled_rows(body.loc[: data_start - 1])
    indices += [index for index, row in leading_rows.items() if types.is_description(row)]
    for index, row in reversed(_select_filled_rows(body.tail(SAMPLE_ROW_COUNT)).items()):
        if index not in indices and not types.is_summary(row, is_last=True):
            break
        indices.append(index)
    return sorted(set(indices))
