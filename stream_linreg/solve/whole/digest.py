"""What one pass over the rows keeps: moments by contiguous fold and, for least squares, a QR factor."""

import numpy as np

from stream_linreg.arrays import Columns, Rows
from stream_linreg.rows import widened
from stream_linreg.solve.moments import Moments, merge, reindex, summarise
from stream_linreg.solve.qr import Factor

# While the number of rows is unknown, folds are cut from up to this many segments each, memory allowing.
_SEGMENTS_A_FOLD = 32
_SEGMENT_BYTES = 64 << 20


class Digest:
    """Given the number of `rows` to come, folds are scikit-learn's KFold; without it, nearly so.

    If weights are `repeats`, that number is their sum, and folds are those of the rows written out.
    """

    def __init__(self, folds: int, rows: int | None, factorise: bool, repeats: bool = False) -> None:
        self.rows, self._repeats = 0, repeats
        self.factor = Factor() if factorise else None
        self._folds = folds
        self._sizes = None if rows is None else [rows // folds + (k < rows % folds) for k in range(folds)]
        self._segment_rows = self._width = 0
        self._segments: list[Moments] = []

    def add(self, rows: Rows, columns: Columns) -> None:
        rows, copies, self._width = widened(rows, columns), columns.copies(self._width), len(columns.dense)
        if copies:
            self._segments = [reindex(old, np.arange(len(columns.names)), copies) for old in self._segments]
        if self.factor:
            if copies:
                self.factor.copy_columns(copies)
            self.factor.add(rows, columns)
        self._segment_rows, self.rows = self._segment_rows or rows.size, self.rows + rows.size
        while rows.size:
            if not self._room():
                self._make_room()
                self._segments.append(merge([]))
            taken, rows = self._split(rows, self._room())
            self._segments[-1] = merge([self._segments[-1], summarise(taken, columns)])

    def _split(self, rows: Rows, room: int) -> tuple[Rows, Rows]:
        ends = rows.weights.cumsum() if self._repeats and len(rows.weights) else np.arange(1, rows.size + 1)
        count = min(int(np.searchsorted(ends, room)) + 1, rows.size)
        taken, over = rows.cut(0, count), ends[count - 1] - room
        if over <= 0:
            return taken, rows.cut(count, rows.size)
        rest = rows.cut(count - 1, rows.size)
        taken = taken._replace(weights=np.append(taken.weights[:-1], taken.weights[-1] - over))
        return taken, rest._replace(weights=np.append(over, rest.weights[1:]))

    def _room(self) -> int:
        """Rows that the last segment can still take."""
        if not self._segments:
            return 0
        size = self._sizes[len(self._segments) - 1] if self._sizes else self._segment_rows
        return size - int(self._segments[-1].weight if self._repeats else self._segments[-1].rows)

    def _make_room(self) -> None:
        count = len(self._segments)
        if self._sizes or count % 2 or count < 2 * self._folds:
            return
        held_bytes = sum(segment.scatter.nbytes for segment in self._segments)
        if count >= _SEGMENTS_A_FOLD * self._folds or held_bytes > _SEGMENT_BYTES:
            self._segments = [merge(self._segments[k : k + 2]) for k in range(0, count, 2)]
            self._segment_rows *= 2

    def folds(self) -> list[Moments]:
        groups = np.array_split(np.arange(len(self._segments)), self._folds)
        return [merge([self._segments[k] for k in group]) for group in groups if len(group)]
