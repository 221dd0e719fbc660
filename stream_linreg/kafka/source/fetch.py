"""One partition's share of a fetch, opened into pieces of bounded size."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stream_linreg.arrays import Bytes, Ints
from stream_linreg.formats.blocks import padded
from stream_linreg.formats.text.scanner.framing import WHOLE_RECORD
from stream_linreg.kafka.private import Offset
from stream_linreg.kafka.source import walker
from stream_linreg.kafka.source.codecs import Inflater, TooLargeError

# A piece ends at about this many events or inflated bytes, to stay in the cache and bound memory.
PIECE_EVENTS = 32_768
PIECE_BYTES = 4 << 20

# Lines in one record's value. A value with more counts as one event, and is rejected.
MAX_RECORD_LINES = 1 << 20

_FAULTS = {
    walker.BAD_CHECKSUM: "fails its checksum",
    walker.OLD_FORMAT: "is in a format from before Kafka 0.11",
    walker.MALFORMED: "is malformed",
}


class UnreadableError(Exception):
    def __init__(self, status: int, after: int) -> None:
        super().__init__(_FAULTS[status])
        self.after = after  # where reading can go on


class Piece(NamedTuple):
    """Events of whole records, as the walker's table of spans in `data`."""

    data: Bytes
    events: Ints
    after: Offset

    @property
    def size(self) -> int:
        return int(self.events.shape[1])

    def cut(self, count: int) -> tuple["Piece", "Piece"]:
        """The first `count` events and the rest, which must begin a record."""
        middle = Offset(int(self.events[walker.OFFSET, count]))
        return Piece(self.data, self.events[:, :count], middle), self._replace(events=self.events[:, count:])


class Fetch:
    def __init__(self, raw: bytes, offset: Offset, aborted: list[tuple[int, int]]) -> None:
        self._data = np.concatenate((np.frombuffer(raw, np.uint8), padded()))
        self._offset = offset.number
        batches = np.empty((len(raw) // walker.HEADER_BYTES, walker.BATCH_COLUMNS), np.int64)
        transactions = np.array(sorted(aborted, key=lambda pair: pair[1]), np.int64).reshape(-1, 2)
        count, number, epoch, self._status, self._after_fault = walker.index_batches(
            self._data, len(raw), *offset, transactions, batches
        )
        self._batches = batches[:count]
        self.after = Offset(number, epoch)

    def pieces(self, inflater: Inflater, framing: int = WHOLE_RECORD) -> Iterator[Piece]:
        """Iterate only once. UnreadableError is raised after the pieces that come before a fault."""
        if self._batches[:, walker.CODEC].any():
            yield from self._inflated(inflater, framing)
        else:
            yield from self._walk(self._data, self._batches, framing)
        if self._offset < self.after.number:
            yield Piece(padded(), np.empty((walker.EVENT_FIELDS, 0), np.int64), self.after)
        if self._status != walker.FINE:
            raise UnreadableError(self._status, self._after_fault)

    def _inflated(self, inflater: Inflater, framing: int) -> Iterator[Piece]:
        view = self._data.data
        spans = self._batches[:, [walker.BODY_START, walker.BODY_END, walker.CODEC]]
        bodies: list[bytes] = []
        size = 0
        for row, (start, end, codec) in enumerate(zip(*spans.T.tolist(), strict=True)):
            try:
                bodies.append(inflater.inflate(codec, view[start:end]))
                size += len(bodies[-1])
            except TooLargeError:
                size = -1
            if size < 0:
                yield from self._walk_bodies(bodies, row, framing)
                yield self._oversized(self._batches[row])
                size = 0
            elif size >= PIECE_BYTES:
                yield from self._walk_bodies(bodies, row + 1, framing)
                size = 0
        yield from self._walk_bodies(bodies, len(spans), framing)

    def _walk_bodies(self, bodies: list[bytes], end_row: int, framing: int) -> Iterator[Piece]:
        """Walk the batches before `end_row` that have these inflated bodies, and empty the list."""
        batches = self._batches[end_row - len(bodies) : end_row]
        sizes = np.fromiter(map(len, bodies), np.int64, len(bodies))
        batches[:, walker.BODY_END] = np.cumsum(sizes)
        batches[:, walker.BODY_START] = batches[:, walker.BODY_END] - sizes
        data = padded(*bodies)
        bodies.clear()
        return self._walk(data, batches, framing)

    def _oversized(self, batch: Ints) -> Piece:
        """A batch past the cap becomes one event, to be rejected with its compressed bytes."""
        events = np.full((walker.EVENT_FIELDS, 1), -1, np.int64)
        events[walker.OFFSET] = max(self._offset, batch[walker.BASE_OFFSET])
        events[walker.TIME] = batch[walker.BASE_TIME]
        events[walker.START], events[walker.END] = batch[walker.BODY_START], batch[walker.BODY_END]
        events[walker.HEADERS_END], events[walker.OVERSIZED] = events[walker.END], 1
        self._offset = int(batch[walker.NEXT_OFFSET])
        return Piece(self._data, events, Offset(self._offset, int(batch[walker.EPOCH])))

    def _walk(self, data: Bytes, batches: Ints, framing: int) -> Iterator[Piece]:
        usual = room = min(PIECE_EVENTS, len(data) // 8)
        while len(batches):
            split = room <= MAX_RECORD_LINES
            events = np.empty((walker.EVENT_FIELDS, room if split else 1), np.int64)
            before = self._offset
            count, done, self._offset, status = walker.walk_records(
                data, batches, before, framing if split else WHOLE_RECORD, events
            )
            if self._offset > before:
                last_read = batches[np.searchsorted(batches[:, walker.BASE_OFFSET], self._offset) - 1]
                events[walker.OVERSIZED, :count] = 0
                yield Piece(data, events[:, :count], Offset(self._offset, int(last_read[walker.EPOCH])))
            if status == walker.MALFORMED:
                raise UnreadableError(status, int(batches[done, walker.NEXT_OFFSET]))
            batches = batches[done:]
            if count:
                room = usual
            else:  # one record has more lines than there was room for
                room = min(8 * room, MAX_RECORD_LINES) if room < MAX_RECORD_LINES else room + 1
