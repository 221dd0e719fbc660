"""Rows that grow by appending."""

from collections.abc import Iterable

import numpy as np

from stream_linreg.arrays import Bytes, Rows
from stream_linreg.jit import inline, kernel
from stream_linreg.jit.words import u64


@inline
def copy_rows(rows: Rows, first: int, count: int, into: Rows, at: int) -> None:
    source, start = u64(rows.starts[first]), u64(into.starts[at])
    size = u64(rows.starts[first + count]) - source
    for c in range(size):
        into.columns[start + c] = rows.columns[source + c]
    for c in range(size):
        into.values[start + c] = rows.values[source + c]
    shift = into.starts[at] - rows.starts[first]
    for k in range(count):
        into.starts[at + k + 1], into.y[at + k] = rows.starts[first + k + 1] + shift, rows.y[first + k]


@kernel
def append_flagged(rows: Rows, flags: Bytes, bit: int, first: int, end: int, into: Rows, at: int) -> int:
    """Append the rows whose flags have `bit`, and give the new number of rows."""
    while first < end:
        count = 0
        while first + count < end and flags[first + count] & bit:
            count += 1
        copy_rows(rows, first, count, into, at)
        first, at = first + count + 1, at + count
    return at


def empty_rows(size: int = 0, cells: int = 0) -> Rows:
    rows = Rows(np.empty(size + 1, np.int64), np.empty(cells, np.int32), np.empty(cells), np.empty(size))
    rows.starts[0] = 0
    return rows


def with_room(rows: Rows, used: int, more_rows: int, more_cells: int) -> Rows:
    """`rows`, or a larger copy of its first `used` rows, with room for that many more."""
    cells = int(rows.starts[used])
    if used + more_rows <= rows.size and cells + more_cells <= len(rows.values):
        return rows
    larger = empty_rows(
        max(rows.size, (used + more_rows) * 3 // 2), max(len(rows.values), (cells + more_cells) * 3 // 2)
    )
    larger.starts[: used + 1], larger.y[:used] = rows.starts[: used + 1], rows.y[:used]
    larger.columns[:cells], larger.values[:cells] = rows.columns[:cells], rows.values[:cells]
    return larger


def joined(pieces: Iterable[Rows]) -> Rows:
    """A copy of the pieces as one, with no spare cells."""
    pieces = [empty_rows(), *pieces]
    spans = [slice(piece.starts[0], piece.starts[-1]) for piece in pieces]
    return Rows(
        np.concatenate([[0], *(np.diff(piece.starts) for piece in pieces)]).cumsum(),
        np.concatenate([piece.columns[span] for piece, span in zip(pieces, spans, strict=True)]),
        np.concatenate([piece.values[span] for piece, span in zip(pieces, spans, strict=True)]),
        np.concatenate([piece.y for piece in pieces]),
    )


def trimmed(rows: Rows) -> Rows:
    """The same rows with cells counted from 0 and none spare, sharing memory."""
    start, end = rows.starts[0], rows.starts[-1]
    return Rows(rows.starts - start, rows.columns[start:end], rows.values[start:end], rows.y)
