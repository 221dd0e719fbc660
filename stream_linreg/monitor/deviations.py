"""How far each term's input varies. Times the size of its coefficient, that is the term's effect.

A missing number counts as the mean, as it does in a prediction, and an absent category as 0.
"""

from typing import NamedTuple

import numpy as np

from stream_linreg.arrays import Columns, Floats, Rows
from stream_linreg.rows import tail


class Spreads(NamedTuple):
    """By column."""

    variance: Floats
    present: Floats  # the share of the rows that have a value

    def by_name(self, columns: Columns) -> dict[str, float]:
        """The deviation of each live column, and of `NAME:missing` where some rows lack a number."""
        deviations = np.sqrt(np.maximum(self.variance, 0))
        of_missing = np.sqrt(np.maximum(self.present * (1 - self.present), 0)) * columns.numeric
        found = {}
        for column in np.flatnonzero(columns.live & np.isfinite(deviations)).tolist():
            found[columns.names[column]] = float(f"{deviations[column]:.4g}")
            if of_missing[column]:
                found[f"{columns.names[column]}:missing"] = float(f"{of_missing[column]:.4g}")
        return found


@np.errstate(all="ignore")
def spreads_of(rows: Rows, columns: Columns) -> Spreads:
    """In two passes, since a column's mean may dwarf its deviation."""
    width, size, (owners, values) = len(columns.names), max(rows.size, 1), tail(rows)
    present = np.bincount(owners, minlength=width).astype(np.float64)
    mean = np.bincount(owners, values, width) / np.where(columns.numeric, np.maximum(present, 1), size)
    squares = np.where(columns.numeric, 0, size - present) * mean**2
    squares += np.bincount(owners, (values - mean[owners]) ** 2, width)

    places, has = columns.dense[: rows.width], rows.dense == rows.dense
    present[places] = has.sum(axis=0)
    centred = np.where(has, rows.dense, 0)
    centred -= centred.sum(axis=0) / np.maximum(present[places], 1)
    centred *= has
    squares[places] = np.einsum("ij,ij->j", centred, centred)
    return Spreads(squares / size, present / size)
