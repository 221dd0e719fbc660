"""The last learned rows, in segments that never change once they are sealed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from stream_linreg import limits
from stream_linreg.arrays import NO_FLOATS, Columns, Flags, Rows
from stream_linreg.rows import Survey, empty_rows, joined, select, survey, tail, trimmed, widened, with_room
from stream_linreg.solve.moments import Moments, merge, summarise
from stream_linreg.solve.wild import one_part_stands_out, tame_rows
from stream_linreg.state import State

CONTEXT = 256  # earlier rows that a short open segment is judged beside


@dataclass
class Segment:
    first: int  # events learned before it
    rows: Rows
    keep: Flags | None  # false for a wild row
    found: Survey | None = None  # of all its rows, which judging them and summing them both need
    _moments: dict[int, Moments] = field(default_factory=dict)  # by how many columns `widened` adds

    def __post_init__(self) -> None:
        self.end = self.first + self.rows.size

    @property
    def wild(self) -> int:
        return 0 if self.keep is None else int(np.count_nonzero(~self.keep))

    def wild_rows(self, end: int) -> Rows:
        """The first of each run of them, among the learned events before `end`."""
        assert self.keep is not None
        starts_run = ~self.keep & np.append(True, self.keep[:-1])
        return select(self.rows, starts_run & (np.arange(self.first, self.end) < end))

    def also_keeping(self, keep: Flags) -> "Segment":
        if (keep := keep[: self.rows.size]).all():
            return self
        return Segment(self.first, self.rows, keep.copy() if self.keep is None else keep & self.keep)

    def tame(self, first: int, end: int) -> Rows:
        """Its rows that are not wild, among the learned events `first:end`."""
        first, end = max(first - self.first, 0), min(end, self.end) - self.first
        rows = self.rows.cut(first, end)
        return rows if self.keep is None else select(rows, self.keep[first:end])

    def moments(self, first: int, end: int, columns: Columns) -> Moments:
        """Of its tame rows among the learned events `first:end`. Those of all its rows are taken once."""
        added = len(columns.copies(self.rows.width)) + len(columns.new_hinges(self.rows.width))
        is_whole = first <= self.first and end >= self.end
        if is_whole and (known := self._moments.get(added)):
            return known
        rows, found = (
            self.tame(first, end),
            self.found if is_whole and self.keep is None and not added else None,
        )
        moments = summarise(widened(rows, columns) if added else rows, columns, found)
        if is_whole:
            self._moments = {added: moments}
        return moments

    def state(self) -> State:
        return State(
            {"first": self.first},
            trimmed(self.rows)._asdict() | ({} if self.keep is None else {"keep": self.keep}),
        )

    @classmethod
    def restored(cls, state: State) -> "Segment":
        rows = Rows(*(np.require(state.arrays[name], requirements=("C", "A", "W")) for name in Rows._fields))
        return cls(state.meta["first"], rows, state.arrays.get("keep"))


def fold_moments(
    segments: Sequence[Segment], size: int, count: int, columns: Columns
) -> tuple[list[Moments], Sequence[Segment]]:
    """The last `size` rows as `count` contiguous folds; and the segments, with any more wild rows marked."""
    folds = _cut(segments, size, count, columns)
    # A segment cannot judge a column that lies still in it, or that it hardly has. The window can.
    if len(segments) > 1 and one_part_stands_out(folds, len(columns.names)):
        keep = tame_rows(joined([segment.rows for segment in segments], columns), columns)
        if keep is not None:
            segments = [
                segment.also_keeping(keep[segment.first - segments[0].first :]) for segment in segments
            ]
            folds = _cut(segments, size, count, columns)
    return folds, segments


def fold_rows(
    segments: Sequence[Segment], size: int, count: int, columns: Columns
) -> list[Callable[[], list[Rows]]]:
    """The rows of the same folds."""
    folds = [
        [widened(each.tame(*span), columns) for each in within]
        for span, within in _spans(segments, size, count)
    ]
    return [fold.copy for fold in folds]


def _cut(segments: Sequence[Segment], size: int, count: int, columns: Columns) -> list[Moments]:
    spans = _spans(segments, size, count)
    folds = [merge([each.moments(*span, columns) for each in within]) for span, within in spans]
    return [fold for fold in folds if fold.rows]


def _spans(segments: Sequence[Segment], size: int, count: int) -> list[tuple[tuple[int, int], list[Segment]]]:
    """Each fold's events, and the segments that have them. Cuts fall between segments, if those are small."""
    if not segments:
        return []
    end = segments[-1].end
    start = max(end - size, segments[0].first)
    cuts = [start + (end - start) * k // count for k in range(1, count)]
    if max(segment.rows.size for segment in segments[-2:]) * count <= end - start:
        ends = [segment.end for segment in segments if segment.end > start]
        cuts = [ends[k] for k in np.abs(np.subtract.outer(cuts, ends)).argmin(axis=1)]
    return [
        ((first, last), [each for each in segments if first < each.end and each.first < last])
        for first, last in pairwise(sorted({start, *cuts, end}))
    ]


class Window:
    """The engine's kernel encodes each event as the next row of `open`, and keeps it by raising `learned`.

    Segments end at event counts that the caller fixes, so no sum depends on how the input was cut.
    """

    def __init__(self) -> None:
        self.sealed: list[Segment] = []
        self.open, self.open_first = empty_rows(0, 0, 0), 0
        self.learned = np.zeros(1, np.int64)
        self._wild_sealed = 0

    @property
    def end(self) -> int:
        return int(self.learned[0])

    @property
    def filled(self) -> int:
        return self.end - self.open_first

    def make_room(self, columns: Columns, until: int) -> None:
        """For rows up to that count of events, and for the next one's tail however long."""
        weights = self.open.weights[: self.filled]
        self.open = with_room(self.open, self.filled, columns, until - self.open_first, limits.MAX_COLUMNS)
        if len(self.open.weights) < self.open.size:
            self.open = self.open._replace(weights=np.append(weights, np.ones(self.open.size - len(weights))))

    def _open_rows(self) -> Rows:
        rows = self.open.cut(0, self.filled)
        return rows._replace(weights=NO_FLOATS) if (rows.weights == 1).all() else rows

    def seal(self, size: int, columns: Columns) -> Segment:
        segment = self._open_segment(columns)
        self._wild_sealed += segment.wild
        self.sealed = [kept for kept in (*self.sealed, segment) if kept.end > self.end - size]
        cells = int(segment.rows.starts[-1]) * 9 // 8 + 2 * limits.MAX_COLUMNS
        self.open, self.open_first = empty_rows(segment.rows.size, segment.rows.width, cells), self.end
        return segment

    def _open_segment(self, columns: Columns) -> Segment:
        rows = judged = self._open_rows()
        if 0 < rows.size < CONTEXT and self.sealed:
            before = self.sealed[-1].rows
            judged = joined([before.cut(max(0, before.size - CONTEXT), before.size), rows], columns)
        earlier = [each.wild_rows(self.end - judged.size) for each in self.sealed if each.keep is not None]
        keep = tame_rows(judged, columns, found := survey(judged, columns), earlier)
        keep = None if keep is None else keep[-rows.size :]
        return Segment(self.open_first, rows, keep, found if judged is rows else None)

    def segments(self, columns: Columns) -> list[Segment]:
        """All the rows so far. Later events change none of them, so another thread may read them."""
        return [*self.sealed, self._open_segment(columns)] if self.filled else list(self.sealed)

    def remember_wild(self, judged: Sequence[Segment]) -> None:
        """Take in what `fold_moments` found in segments that are still here."""
        for new in (segment for segment in judged if segment.keep is not None):
            for k, old in enumerate(self.sealed):
                if (old.first, old.end) == (new.first, new.end) and new.wild > old.wild:
                    self.sealed[k], self._wild_sealed = new, self._wild_sealed + new.wild - old.wild

    def tails_have(self, width: int) -> Flags:
        found = np.zeros(width, np.bool_)
        for rows in (*(segment.rows for segment in self.sealed), self.open.cut(0, self.filled)):
            found[tail(rows)[0]] = True
        return found

    def wild(self, columns: Columns) -> int:
        return self._wild_sealed + self._open_segment(columns).wild

    def rows(self, size: int, columns: Columns) -> Rows:
        """A copy of the last rows."""
        segments = [*self.sealed, Segment(self.open_first, self._open_rows(), None)]
        start = self.end - size
        return joined(
            [s.rows.cut(max(0, start - s.first), s.rows.size) for s in segments if s.end > start], columns
        )

    def state(self) -> State:
        state = segments_state([*self.sealed, Segment(self.open_first, self._open_rows(), None)])
        state.meta["wild"] = self._wild_sealed
        return state

    def restore(self, state: State, columns: Columns) -> None:
        *self.sealed, last = restored_segments(state)
        self.open, self.open_first, self.learned[0] = joined([last.rows], columns), last.first, last.end
        self._wild_sealed = state.meta["wild"]


def segments_state(segments: Sequence[Segment]) -> State:
    state = State({"segments": len(segments)})
    for number, segment in enumerate(segments):
        state.add(str(number), segment.state())
    return state


def restored_segments(state: State) -> list[Segment]:
    return [Segment.restored(state.part(str(number))) for number in range(state.meta["segments"])]
