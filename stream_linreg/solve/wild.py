"""Finds values so far from the rest that they are faults beyond doubt."""

from collections.abc import Sequence

import numpy as np

from stream_linreg.arrays import Flags, Floats, Indices, Ints, Rows
from stream_linreg.jit import kernel
from stream_linreg.solve.moments import Moments
from stream_linreg.solve.rows import as_matrix, cells

_FEWEST_VALUES = 8
_ONE_IN = 50
_RANGES = 100
_DEVIATIONS = 1000
_STANDS_OUT = 1e4  # a ratio of variances
# So many far values in a row, at either end, may be a change that goes on outside these rows.
_LASTING = 5
# Rows laid side by side, so that the loop is long enough to vectorise.
_ABREAST = 16


def tame_rows(rows: Rows, numeric: Flags) -> Flags | None:
    """False for each row with a wild x or y, or None if there is none. Every row must have a y.

    Wild values are at most 2% of a column, and over 100 ranges and 1,000 deviations from a rest that varies.
    """
    if rows.size < _FEWEST_VALUES:
        return None
    suspects = _suspects(rows, numeric)
    if not suspects.any():
        return None
    keep = np.ones(rows.size, np.bool_)
    if suspects[-1]:
        keep[_wild(rows.y)] = False
    if suspects[:-1].any():
        columns, values = cells(rows)
        found = np.flatnonzero(suspects.take(columns))
        found = found[np.argsort(columns[found], kind="stable")]
        for column in np.split(found, np.flatnonzero(np.diff(columns[found])) + 1):
            wild_cells = column[_wild(values[column])] + rows.starts[0]
            keep[np.searchsorted(rows.starts, wild_cells, side="right") - 1] = False
    return None if keep.all() else keep


def _suspects(rows: Rows, numeric: Flags) -> Flags:
    """The columns, and last y, that cannot be cleared cheaply.

    Beside a wild value, the rest span under 1% of the column's range. So a column is clean once it shows
    more pairs of values further apart than that than it may have wild values.
    """
    size = len(numeric) + 1
    low, high, count = np.full(size, np.inf), np.full(size, -np.inf), np.zeros(size, np.int64)
    matrix = as_matrix(rows)
    if matrix is None:
        _extremes(*cells(rows), low, high, count)
    else:
        columns, x = matrix
        bounds = np.tile(x[0], (2, _ABREAST))
        _running_bounds(x.reshape(-1), bounds[0], bounds[1])
        bounds = bounds.reshape(2 * _ABREAST, -1)
        low[columns], high[columns] = bounds.min(axis=0), bounds.max(axis=0)
        count[columns] = rows.size
    low[-1], high[-1], count[-1] = rows.y.min(), rows.y.max(), rows.size
    doubtful = (high > low) & (count >= _FEWEST_VALUES)
    doubtful[:-1] &= numeric
    wanted = doubtful * (np.maximum(count // _ONE_IN, 1) + 1)
    _count_pairs(*rows, (high - low) / _RANGES, np.full(size, np.nan), wanted, int(doubtful.sum()))
    return np.asarray(wanted > 0)


def _wild(values: Floats) -> Ints:
    """Where one column's wild values are: the largest group that stands far enough from all the others."""
    size = len(values)
    most = max(size // _ONE_IN, 1)
    ordered = np.sort(values)
    offsets = ordered - ordered[size // 2]
    core, ends = offsets[most:-most], np.concatenate((offsets[:most], offsets[-most:]))
    ends = ends[np.argsort(np.abs(ends))]
    low = np.minimum.accumulate(np.append(core[0], ends[:-1]))
    high = np.maximum.accumulate(np.append(core[-1], ends[:-1]))
    gaps = np.maximum(ends - high, low - ends)
    for k in np.flatnonzero((gaps > _RANGES * (high - low)) & (high > low)):
        if len(ends) - k <= most and gaps[k] > _DEVIATIONS * np.append(core, ends[:k]).std():
            wild = np.flatnonzero(np.abs(values - ordered[size // 2]) >= abs(ends[k]))
            at_an_end = wild[-1] == len(wild) - 1 or wild[0] == size - len(wild)
            if len(wild) < _LASTING or not at_an_end:
                return wild
    return np.zeros(0, np.int64)


@kernel
def _running_bounds(values: Floats, low: Floats, high: Floats) -> None:
    for first in range(0, len(values), len(low)):
        line = values[first : first + len(low)]
        for j in range(len(line)):
            low[j] = line[j] if line[j] < low[j] else low[j]
            high[j] = line[j] if line[j] > high[j] else high[j]


@kernel
def _extremes(columns: Indices, values: Floats, low: Floats, high: Floats, count: Ints) -> None:
    for c in range(len(columns)):
        j, value = np.uint32(columns[c]), values[c]
        low[j] = value if value < low[j] else low[j]
        high[j] = value if value > high[j] else high[j]
        count[j] += 1


@kernel
def _count_pairs(
    starts: Ints,
    columns: Indices,
    values: Floats,
    y: Floats,
    apart: Floats,
    held: Floats,
    wanted: Ints,
    doubtful: int,
) -> None:
    """Count down `wanted` for each disjoint pair of values that are `apart`, until no column is in doubt."""
    for turn in range(len(y)):
        # Alternate between the halves: neighbours in a smooth series are too alike.
        i = (turn >> 1) + (turn & 1) * ((len(y) + 1) >> 1)
        end = starts[i + 1]
        for c in range(starts[i], end + 1):
            j = np.uint64(columns[c] if c < end else len(wanted) - 1)
            if wanted[j] > 0:
                value = values[c] if c < end else y[i]
                if abs(value - held[j]) > apart[j]:
                    held[j] = np.nan
                    wanted[j] -= 1
                    doubtful -= wanted[j] == 0
                elif held[j] != held[j]:
                    held[j] = value
        if doubtful == 0:
            return


def one_part_stands_out(parts: Sequence[Moments], width: int) -> bool:
    """Whether some column spreads so much further in one part than in most that it may hold a wild value."""
    layout = parts[0].terms.tobytes()
    if all(part.terms.tobytes() == layout for part in parts):
        scatters = np.array([part.scatter.diagonal() for part in parts])
        if (scatters.max(axis=0) < _STANDS_OUT / 10 * scatters.min(axis=0)).all():
            return False
    centre, variance = np.full((2, len(parts), width + 1), np.nan)
    for k, part in enumerate(parts):
        values = np.append(part.numeric & (part.terms & 1 == 0), True)
        columns = np.append(part.terms >> 1, width)[values]
        centre[k, columns], variance[k, columns] = (
            part.origin[values],
            part.scatter.diagonal()[values] / part.rows,
        )
    each = np.arange(width + 1)
    middle = np.sort(centre, axis=0)[(np.count_nonzero(centre == centre, axis=0) - 1) // 2, each]
    spread = variance + (centre - middle) ** 2
    spread[spread == 0] = np.nan
    counts, spread = np.count_nonzero(spread == spread, axis=0), np.sort(spread, axis=0)
    return bool((spread[counts - 1, each] > _STANDS_OUT * spread[(counts - 1) // 2, each]).any())


def is_like(part: Moments, earlier: Moments) -> bool:
    """Whether a part spreads so little more than a clean earlier one that it cannot hold a wild value."""
    allowed = earlier.scatter.diagonal() * ((part.rows + _DEVIATIONS**2 / 10) / earlier.rows)
    return np.array_equal(part.terms, earlier.terms) and bool((part.scatter.diagonal() <= allowed).all())
