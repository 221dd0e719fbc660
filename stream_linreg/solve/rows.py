"""Views and copies of encoded rows."""

import numpy as np

from stream_linreg.arrays import Flags, Floats, Indices, Rows


def cells(rows: Rows) -> tuple[Indices, Floats]:
    """The columns and values that the rows own."""
    owned = slice(rows.starts[0], rows.starts[-1])
    return rows.columns[owned], rows.values[owned]


def as_matrix(rows: Rows) -> tuple[Indices, Floats] | None:
    """If every row has the same columns: those, and a view of the values with one line a row."""
    columns, values = cells(rows)
    width = len(columns) // max(rows.size, 1)
    if not width or width * rows.size != len(columns) or not (np.diff(rows.starts) == width).all():
        return None
    if not (columns[width:] == columns[:-width]).all():
        return None
    return columns[:width], values.reshape(rows.size, width)


def select(rows: Rows, keep: Flags) -> Rows:
    """A copy of the flagged rows."""
    columns, values = cells(rows)
    lengths = np.diff(rows.starts)
    kept = np.repeat(keep, lengths)
    return Rows(np.concatenate(([0], np.cumsum(lengths[keep]))), columns[kept], values[kept], rows.y[keep])
