"""Text to Blocks, by two readers that must agree.

The Python parsers (`json` and `csv.rows`) define what an event means. The scanner is a kernel that repeats
their reading for events whose layout it knows. Each event that it misses goes to the Python parser, which
also teaches the scanner that event's layout.
"""

import re
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from stream_linreg.arrays import PADDING, Block, Bytes, Texts
from stream_linreg.errors import InputError
from stream_linreg.formats.blocks import as_texts, padded, some_texts
from stream_linreg.formats.buffers import BufferPool
from stream_linreg.formats.envelopes.route import Route
from stream_linreg.formats.envelopes.signs import UNION
from stream_linreg.formats.merging import merged, owners, refused, thinned, with_originals
from stream_linreg.formats.protocol import Decoded
from stream_linreg.formats.text.builder import MAX_MISSES, BlockBuilder, allocate
from stream_linreg.formats.text.csv.rows import CsvEvents, ReorderedError
from stream_linreg.formats.text.dialect import Dialect
from stream_linreg.formats.text.event import BAD_TARGET, OVERSIZE_SAMPLE, TOO_LONG, reject_reason
from stream_linreg.formats.text.json import JsonEvents
from stream_linreg.formats.text.scanner.layouts import Layouts
from stream_linreg.formats.text.scanner.results import TARGETS, ScanResults
from stream_linreg.formats.text.scanner.scan import scan
from stream_linreg.formats.text.spelling import UnusableError
from stream_linreg.limits import MAX_EVENT_BYTES
from stream_linreg.settings.model import ModelSettings

# Layouts fill up when names are used once, and a lesson costs more than the reading. From then on only one
# missed event in this many is taught, which still soon finds any layout that lasts.
RARE_LESSONS = 32

_WRAPPED = re.compile(
    rb'(?:\xef\xbb\xbf)?\s*(?:\[\s*[{\]]|\[?\s*"(?:\s|\\[nrt])*[{\[])'
)  # a list, or a string


class TextDecoder(threading.local):
    """A `RecordDecoder` that also reads lines. Each thread that uses it gets attributes of its own."""

    def __init__(self, model: ModelSettings, dialect: Dialect, unwrap: str | None = None) -> None:
        self._route, self._target = Route.of(model, unwrap), model.target
        self.framing = dialect.framing
        self._is_csv = dialect.format == "csv"
        self._events = CsvEvents(model, dialect) if self._is_csv else JsonEvents(model, dialect)
        self._with_ids = model.id not in (None, "@key")
        self._pool = BufferPool()
        self._lines: bool | None = None  # whether the last call read lines or separate records
        self._max_misses = (
            1  # misses after which the scanner pauses, so that layouts can be learned from them
        )
        self._lesson_every = self._until_lesson = 1
        self.library_reads = 0  # records that the scanner left to the Python parser

    def decode(self, records: Texts) -> Block:
        """One event for each record. `records.data` has PADDING bytes after the last."""
        decoded = self.unpack(records)
        if decoded.records is None:
            return decoded.block
        counts = np.bincount(decoded.records, minlength=len(records.starts))
        others = {
            r: f"the record holds {counts[r]} events, not one" for r in np.flatnonzero(counts != 1).tolist()
        }
        single = thinned(decoded, counts[owners(decoded)] == 1)
        return with_originals(merged([single, refused(others)]), records).block

    def unpack(self, records: Texts) -> Decoded:
        return self._opening(partial(self._decode_plain, records), lambda: records)

    def decode_lines(self, data: Bytes, size: int) -> Block:
        """The events in the whole lines `data[:size]`. Blank lines and repeated headers are not events."""

        def plain() -> Block:
            return self._run(data, size, allocate(self._pool, size, (size + 1) // 2, self._with_ids), True)

        def lines() -> Texts:
            found = data[:size].tobytes().split(b"\n")
            return as_texts([line.removesuffix(b"\r") for line in found if line.strip(b" \t\r")])

        return self._opening(plain, lines).block

    def _opening(self, plain: Callable[[], Block], records: Callable[[], Texts]) -> Decoded:
        """Opening leaves a plain event as it is, so it may be done on suspicion."""
        if not isinstance(self._events, JsonEvents):
            return Decoded(plain())
        signs, opens = self._events.signs, self._route.opens
        if not (self._route.path or (opens and signs.of_envelopes)):
            block = plain()
            assert block.originals
            data, (_, starts, ends) = (
                block.originals.data.data,
                some_texts(block.originals, np.array(list(block.rejects), int)),
            )
            spans = zip(starts.tolist(), ends.tolist(), strict=True)
            has_lists = any(start >= 0 and _WRAPPED.match(data, start, end) for start, end in spans)
            if not (
                has_lists or (opens and (signs.of_envelopes or (signs.of_unions and UNION.search(data))))
            ):
                return Decoded(block)
        from stream_linreg.formats.envelopes.opener import Opener
        from stream_linreg.formats.envelopes.records import opened

        return opened(records(), Opener(self._route, self._target), self._decode_plain)

    def _decode_plain(self, records: Texts) -> Block:
        data, count = records.data, len(records.starts)
        if count and records.ends.max() + PADDING > len(data):
            data = np.concatenate((data, np.zeros(PADDING, np.uint8)))
        size = int((records.ends - records.starts)[records.starts >= 0].sum())
        out = allocate(self._pool, size, count, self._with_ids)
        out.record_starts[:count], out.record_ends[:count] = records.starts, records.ends
        return self._run(data if data.flags.writeable else data.copy(), count, out, lines=False)

    def refuse(self, sample: bytes, reason: str) -> Block:
        """The Block of one event that is rejected unread."""
        data = padded(sample)
        block = self._decode_plain(Texts(data, np.array([-1]), np.array([-1])))
        return replace(
            block, rejects={0: reason}, originals=Texts(data, np.array([0]), np.array([len(sample)]))
        )

    def _fresh_layouts(self) -> Layouts:
        layouts = Layouts(self._events.names)
        self._events.prepare(layouts)
        return layouts

    def _run(self, data: Bytes, end: int, out: ScanResults, lines: bool) -> Block:
        # A layout learned from a separate record may hold line breaks, and must not match across lines.
        if lines != self._lines or (self._layouts.full and not self._is_csv):
            self._lesson_every = RARE_LESSONS if lines == self._lines else 1
            self._layouts: Layouts = self._fresh_layouts()
        self._lines = lines
        builder = BlockBuilder(data, out, self._layouts)
        while True:
            max_misses = self._max_misses
            missed = scan(data, end, lines, self._layouts.tables, self._events.syntax, out, max_misses)
            if missed:
                # Pause at each miss while misses teach layouts, and ever less often while they are junk.
                learned = self._read_misses(builder, missed)
                self._max_misses = 1 if learned else min(2 * max_misses, MAX_MISSES)
            if missed < max_misses:
                return builder.block(self._is_csv, self._events.always_has_target)

    def _is_lesson_due(self) -> bool:
        self._until_lesson = (self._until_lesson - 1) % self._lesson_every
        return not self._until_lesson

    def _read_misses(self, builder: BlockBuilder, missed: int) -> bool:
        """True if a layout was learned."""
        out, data = builder.out, builder.data.data
        events = out.misses[:missed]
        self.library_reads += missed
        learned, teaching = False, not self._layouts.full
        read, lines = self._events.read, self._lines  # thread-local attributes are slow to reach
        spans = zip(out.record_starts[events].tolist(), out.record_ends[events].tolist(), strict=True)
        for index, (start, end) in zip(events.tolist(), spans, strict=True):
            if start >= 0 and end - start > MAX_EVENT_BYTES:
                builder.rejects[index] = TOO_LONG
                out.record_ends[index] = start + OVERSIZE_SAMPLE
                continue
            record = bytes(data[start:end]) if start >= 0 else b""
            try:
                event = read(record)
            except UnusableError as error:
                if lines and isinstance(error, ReorderedError):
                    raise InputError(f"{error}: give each part as a file of its own") from None
                reason = builder.rejects[index] = reject_reason(record, str(error))
                if reason.startswith(BAD_TARGET):
                    out.progress[TARGETS] = 1
                continue
            if event is not None:
                builder.add(index, event)
                if teaching and self._is_lesson_due():
                    teaching = self._events.teach(record, self._layouts)
                    learned |= teaching
            elif lines:
                builder.blanks.append(index)
            else:
                builder.rejects[index] = "the record is empty" + (", or a header" if self._is_csv else "")
        return learned
