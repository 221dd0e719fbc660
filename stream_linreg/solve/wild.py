"""Finds gross outliers ("wild" values), which the refit leaves out as faults in the data."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from stream_linreg.arrays import Columns, Flags, Floats, Indices, Ints, Rows
from stream_linreg.jit import inline, kernel
from stream_linreg.jit.words import u32, u64
from stream_linreg.rows import Survey, by_column, joined, survey
from stream_linreg.solve.moments import Moments

_FEWEST_VALUES = 8
_ONE_IN = 50
_RANGES = 100
_DEVIATIONS = 1000
_STANDS_OUT = 1e4  # a ratio of variances
# This many outliers in a row, at the start or the end, may be a lasting change, and are kept.
_LASTING = 5
# Far values that recur are data. Each factor of this in their distance takes one more to show it, as in SGD's
# scaler: five at 1,000 deviations, and twenty at 10¹². A run of them counts once.
_DOUBT = 4


def tame_rows(
    rows: Rows, columns: Columns, found: Survey | None = None, earlier: Sequence[Rows] = ()
) -> Flags | None:
    """False for each row with a wild x or y, or None if there is none. Every row must have a y.

    Wild values are at most 2% of a column, and over 100 ranges and 1,000 deviations from a rest that varies.
    They do not recur, here and in the `earlier` wild rows together.
    """
    if (
        rows.size < _FEWEST_VALUES
        or not (suspects := _suspects(rows, columns, found or survey(rows, columns))).any()
    ):
        return None
    keep = np.ones(rows.size, np.bool_)
    past = joined([rows.cut(0, 0), *earlier], columns)
    if suspects[-1]:
        keep[_wild(rows.y, past.y)] = False
    past_values = {column: values for column, _, values in by_column(past, columns, suspects[:-1])}
    for column, owners, values in by_column(rows, columns, suspects[:-1]):
        keep[owners[_wild(values, past_values.get(column, values[:0]))]] = False
    return None if keep.all() else keep


def _suspects(rows: Rows, columns: Columns, found: Survey) -> Flags:
    """Flags for the columns, and then y, that may hold a wild value. This saves sorting the others.

    If a column has wild values, the others span under 1% of its range. So each pair of values that are
    further apart holds a wild one. A column with more such pairs than 2% of its values has none.
    """
    count = np.append(found.present * columns.numeric, rows.size).astype(np.int64)
    spans = np.append(found.high - found.low, np.ptp(rows.y))
    wanted = ((spans > 0) & (count >= _FEWEST_VALUES)) * (np.maximum(count // _ONE_IN, 1) + 1)
    _count_pairs(
        rows,
        columns.dense,
        spans / _RANGES,
        np.full(len(spans), np.nan),
        wanted,
        int(np.count_nonzero(wanted)),
    )
    return np.asarray(wanted > 0)


def _wild(values: Floats, earlier: Floats) -> Ints:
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
        deviation = np.append(core, ends[:k]).std()
        if len(ends) - k <= most and gaps[k] > _DEVIATIONS * deviation > 0:
            wild = np.flatnonzero(np.abs(values - ordered[size // 2]) >= abs(ends[k]))
            at_an_end = wild[-1] == len(wild) - 1 or wild[0] == size - len(wild)
            times = 1 + np.count_nonzero(np.diff(wild) > 1)
            times += np.count_nonzero(np.abs(earlier - ordered[size // 2]) > _DEVIATIONS * deviation)
            recurs = times >= math.log(gaps[k], _DOUBT) - math.log(deviation, _DOUBT)
            if not recurs and (len(wild) < _LASTING or not at_an_end):
                return wild
    return np.zeros(0, np.int64)


@inline
def _pair_up(column: Any, value: float, apart: Floats, held: Floats, wanted: Ints) -> bool:
    """True if this value clears its column."""
    if wanted[column] > 0 and abs(value - held[column]) > apart[column]:
        held[column] = np.nan
        wanted[column] -= 1
        return bool(wanted[column] == 0)
    if held[column] != held[column]:
        held[column] = value
    return False


@kernel
def _count_pairs(
    rows: Rows, dense: Indices, apart: Floats, held: Floats, wanted: Ints, doubtful: int
) -> None:
    """Count down `wanted` for each disjoint pair of values that are `apart`, until no column is in doubt."""
    for turn in range(len(rows.y)):
        # Alternate between the halves: neighbours in a smooth series are too alike.
        i = u64((turn >> 1) + (turn & 1) * ((len(rows.y) + 1) >> 1))
        for place in range(u64(rows.dense.shape[1])):
            if wanted[u32(dense[place])]:
                doubtful -= _pair_up(u32(dense[place]), rows.dense[i, place], apart, held, wanted)
        for c in range(u64(rows.starts[i]), u64(rows.starts[i + u64(1)])):
            doubtful -= _pair_up(u32(rows.columns[c]), rows.values[c], apart, held, wanted)
        doubtful -= _pair_up(u32(len(wanted) - 1), rows.y[i], apart, held, wanted)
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
            part.scatter.diagonal()[values] / part.weight,
        )
    each = np.arange(width + 1)
    middle = np.sort(centre, axis=0)[(np.count_nonzero(centre == centre, axis=0) - 1) // 2, each]
    spread = variance + (centre - middle) ** 2
    spread[spread == 0] = np.nan
    counts, spread = np.count_nonzero(spread == spread, axis=0), np.sort(spread, axis=0)
    return bool((spread[counts - 1, each] > _STANDS_OUT * spread[(counts - 1) // 2, each]).any())
