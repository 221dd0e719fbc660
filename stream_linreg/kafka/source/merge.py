"""The order in which partitions' events are learned: as they were fetched, or by record time."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from stream_linreg.arrays import PADDING, Bytes, Ints
from stream_linreg.kafka.private import Offset, Partition
from stream_linreg.kafka.source import walker
from stream_linreg.kafka.source.fetch import PIECE_EVENTS, Piece

# Pieces with less data than this are copied together, since each block costs the engine a fixed time.
_SMALL_BYTES = 256 << 10


class Run(NamedTuple):
    """Events in the order to learn them, and where that leaves each partition."""

    data: Bytes
    events: Ints  # the walker's table, whose PARTITION row indexes `partitions`
    partitions: tuple[Partition, ...]
    after: dict[Partition, Offset]


def join(pieces: Sequence[tuple[Partition, Piece]]) -> Run:
    after = {partition: piece.after for partition, piece in pieces}
    filled = [(partition, piece) for partition, piece in pieces if piece.size] or pieces[:1]
    partitions = tuple(partition for partition, _ in filled)
    if len(filled) == 1:
        piece = filled[0][1]
        piece.events[walker.PARTITION] = 0
        return Run(piece.data, piece.events, partitions, after)
    parts, size = [], 0
    for number, (_, piece) in enumerate(filled):
        events = piece.events
        keyed = events[walker.KEY_START] >= 0
        first = events[walker.KEY_START if keyed[0] else walker.START, 0]
        parts.append(piece.data[first : events[walker.HEADERS_END, -1]])
        events[walker.START : walker.HEADERS_END + 1] += size - first
        events[walker.KEY_START, ~keyed] = -1
        events[walker.PARTITION] = number
        size += len(parts[-1])
    data = np.concatenate([*parts, np.zeros(PADDING, np.uint8)])
    return Run(data, np.concatenate([piece.events for _, piece in filled], axis=1), partitions, after)


class ArrivalOrder:
    """Holds pieces only until the next call of `runs`."""

    def __init__(self) -> None:
        self._waiting: dict[Partition, deque[Iterator[Piece]]] = {}

    def add(self, partition: Partition, pieces: Iterator[Piece]) -> None:
        self._waiting.setdefault(partition, deque()).append(pieces)

    def held(self) -> set[Partition]:
        """Partitions that have events here, and must not be fetched further."""
        return set()

    def runs(self, ends: Mapping[Partition, int]) -> Iterator[Run]:
        """All that may be learned now, given where each partition ends."""
        small: list[tuple[Partition, Piece]] = []
        for partition in list(self._waiting):
            while piece := self._next(partition):
                small.append((partition, piece))
                if len(piece.data) > _SMALL_BYTES or sum(one.size for _, one in small) >= PIECE_EVENTS // 4:
                    yield join(small)
                    small = []
        if small:
            yield join(small)

    def _next(self, partition: Partition) -> Piece | None:
        waiting = self._waiting.get(partition)
        while waiting:
            if piece := next(waiting[0], None):
                return piece
            waiting.popleft()
        self._waiting.pop(partition, None)
        return None


class TimeOrder(ArrivalOrder):
    """Merges by record time. It waits for every partition that has a backlog, and for no other."""

    def __init__(self, offsets: Mapping[Partition, Offset], label_topic: str | None) -> None:
        super().__init__()
        self._offsets = offsets  # how far each partition has been given; the caller keeps it current
        self._label_topic = label_topic
        self._heads: dict[Partition, Piece] = {}

    def held(self) -> set[Partition]:
        return set(self._heads)

    def runs(self, ends: Mapping[Partition, int]) -> Iterator[Run]:
        while True:
            for partition in [one for one in self._waiting if one not in self._heads]:
                while (piece := self._next(partition)) and not piece.size:
                    yield join([(partition, piece)])
                if piece:
                    self._heads[partition] = piece
            behind = [partition for partition, end in ends.items() if self._offsets[partition].number < end]
            if not self._heads or any(partition not in self._heads for partition in behind):
                return
            yield self._earliest([one for one in behind if self._heads[one].after.number < ends[one]])

    def _earliest(self, unfinished: list[Partition]) -> Run:
        """The held events that are earlier than any event still to be fetched."""
        # A record cannot have arrived before the ones ahead of it, whatever its own time says.
        clocks = {one: np.maximum.accumulate(head.events[walker.TIME]) for one, head in self._heads.items()}
        horizon = min((clocks[partition][-1] for partition in unfinished), default=np.iinfo(np.int64).max)
        pieces = []
        for partition in sorted(clocks, key=lambda one: (one[0] == self._label_topic, one)):
            if count := int(np.searchsorted(clocks[partition], horizon, "right")):
                piece = self._heads.pop(partition)
                if count < piece.size:
                    piece, self._heads[partition] = piece.cut(count)
                pieces.append((partition, piece))
        run = join(pieces)
        if len(pieces) == 1:
            return run
        times = np.concatenate([clocks[partition][: piece.size] for partition, piece in pieces])
        return run._replace(events=run.events.take(np.argsort(times, kind="stable"), axis=1))
