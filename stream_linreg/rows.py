"""Views, copies and column statistics of encoded rows."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from stream_linreg.arrays import Columns, Flags, Floats, Indices, Ints, Rows
from stream_linreg.jit import kernel
from stream_linreg.jit.vector import (
    LANES,
    load_at,
    load_padded,
    maximum,
    minimum,
    store_at,
    where_less,
)
from stream_linreg.jit.words import u32, u64

_TILE_ROWS = 32  # surveyed together, so that their sums stay in registers and their values in the cache


def empty_rows(size: int, width: int, cells: int) -> Rows:
    starts = np.empty(size + 1, np.int64)
    starts[0] = 0
    return Rows(np.empty((size, width)), starts, np.empty(cells, np.int32), np.empty(cells), np.empty(size))


def tail(rows: Rows) -> tuple[Indices, Floats]:
    """The columns and values of the rows' tails."""
    owned = slice(rows.starts[0], rows.starts[-1])
    return rows.columns[owned], rows.values[owned]


def tail_owners(rows: Rows) -> Ints:
    """The row of each cell of `tail`."""
    return np.repeat(np.arange(rows.size), np.diff(rows.starts))


def trimmed(rows: Rows) -> Rows:
    """The same rows with no spare cells, sharing memory."""
    return Rows(rows.dense, rows.starts - rows.starts[0], *tail(rows), rows.y, rows.weights)


def select(rows: Rows, keep: Flags) -> Rows:
    """A copy of the flagged rows."""
    columns, values = tail(rows)
    lengths = np.diff(rows.starts)
    kept = np.repeat(keep, lengths)
    starts, weights = np.append(0, lengths[keep].cumsum()), rows.weights[keep[: len(rows.weights)]]
    return Rows(rows.dense[keep], starts, columns[kept], values[kept], rows.y[keep], weights)


def widened(rows: Rows, columns: Columns) -> Rows:
    """Rows from before some dense columns were added, as they would be encoded now."""
    if rows.width >= len(columns.dense):
        return rows
    dense = np.full((rows.size, len(columns.dense)), np.nan)
    dense[:, : rows.width] = rows.dense
    for column, source, knot in columns.new_hinges(rows.width):
        place, of_source = np.searchsorted(columns.dense, (column, source))
        dense[:, place] = np.fmax(dense[:, of_source] - knot, 0.0)
    if not (copies := columns.copies(rows.width)):
        return rows._replace(dense=dense)
    added, sources = np.array(copies).T
    copied = dense[:, np.searchsorted(columns.dense, sources)]
    owners, which = np.nonzero(copied == copied)
    order = np.argsort(all_owners := np.append(tail_owners(rows), owners), kind="stable")
    starts = np.searchsorted(all_owners[order], np.arange(rows.size + 1))
    own_columns, own_values = tail(rows)
    all_columns = np.append(own_columns, added[which].astype(np.int32))
    all_values = np.append(own_values, copied[owners, which])
    return Rows(dense, starts, all_columns[order], all_values[order], rows.y, rows.weights)


def joined(pieces: Iterable[Rows], columns: Columns) -> Rows:
    """A copy of the pieces as one."""
    pieces = [empty_rows(0, len(columns.dense), 0), *(widened(piece, columns) for piece in pieces)]
    tail_columns, tail_values = map(np.concatenate, zip(*map(tail, pieces), strict=True))
    starts = np.concatenate([[0], *(np.diff(piece.starts) for piece in pieces)]).cumsum()
    dense, y = (
        np.concatenate([piece.dense for piece in pieces]),
        np.concatenate([piece.y for piece in pieces]),
    )
    rows = Rows(dense, starts, tail_columns, tail_values, y)
    if any(len(piece.weights) for piece in pieces):
        return rows._replace(weights=np.concatenate([piece.all_weights for piece in pieces]))
    return rows


def with_room(rows: Rows, used: int, columns: Columns, size: int, cells: int) -> Rows:
    """`rows`, or a copy of the first `used`, with the dense columns, `size` rows and `cells` spare cells."""
    if (
        rows.width == len(columns.dense)
        and rows.size >= size
        and len(rows.values) >= rows.starts[used] + cells
    ):
        return rows
    kept = widened(rows.cut(0, used), columns)
    taken = int(kept.starts[-1])
    larger = empty_rows(size, kept.width, max(len(rows.values), 2 * taken + cells))
    larger.dense[:used], larger.starts[: used + 1], larger.y[:used] = kept.dense, kept.starts, kept.y
    larger.columns[:taken], larger.values[:taken] = tail(kept)
    return larger


def by_column(rows: Rows, columns: Columns, wanted: Flags) -> Iterator[tuple[int, Ints, Floats]]:
    """Each wanted column, the rows that have it, and its values in them. Dense columns come first."""
    for place in np.flatnonzero(wanted[columns.dense[: rows.width]]).tolist():
        values = rows.dense[:, place].copy()
        owners = np.flatnonzero(values == values)
        yield int(columns.dense[place]), owners, values[owners]
    tail_columns, tail_values = tail(rows)
    if len(found := np.flatnonzero(wanted[tail_columns])):
        found, owners = (
            found[np.argsort(tail_columns[found].astype(np.int16), kind="stable")],
            tail_owners(rows),
        )
        for cells in np.split(found, np.flatnonzero(np.diff(tail_columns[found])) + 1):
            yield int(tail_columns[cells[0]]), owners[cells], tail_values[cells]


class Survey(NamedTuple):
    """By column, of the values that are present."""

    present: Floats  # how many they are
    first: Floats
    drift: Floats  # the sum of their distances from the first, which is exactly 0 for a constant
    low: Floats
    high: Floats


def survey(rows: Rows, columns: Columns) -> Survey:
    of_dense, by_column = np.zeros((5, rows.width + LANES)), np.zeros((5, len(columns.names)))
    of_dense[3:] = by_column[3:] = ((np.inf,), (-np.inf,))
    _survey(rows, of_dense, by_column)
    by_column[:, columns.dense[: rows.width]] = of_dense[:, : rows.width]
    return Survey(*by_column)


@kernel
def _survey(rows: Rows, of_dense: Floats, of_tail: Floats) -> None:
    size, width = rows.dense.shape
    for j in range(width):
        for value in rows.dense[:, j]:
            if value == value:
                of_dense[1, j] = value
                break
    for top in range(0, size, _TILE_ROWS):
        for j in range(0, width, LANES):
            count, first, drift = load_at(of_dense[0], j), load_at(of_dense[1], j), load_at(of_dense[2], j)
            low, high = load_at(of_dense[3], j), load_at(of_dense[4], j)
            for i in range(u64(top), u64(min(top + _TILE_ROWS, size))):
                values = load_padded(rows.dense[i], j, width)
                count += where_less(-np.inf, values, 1.0, 0.0)
                drift += where_less(-np.inf, values, values - first, 0.0)
                low, high = minimum(values, low), maximum(values, high)
            for k, figure in enumerate((count, first, drift, low, high)):
                store_at(of_dense[k], j, figure)
    for c in range(u64(rows.starts[0]), u64(rows.starts[size])):
        column, value = u32(rows.columns[c]), rows.values[c]
        if of_tail[0, column] == 0:
            of_tail[1, column] = value
        of_tail[0, column] += 1.0
        of_tail[2, column] += value - of_tail[1, column]
        of_tail[3, column], of_tail[4, column] = (
            min(of_tail[3, column], value),
            max(of_tail[4, column], value),
        )
