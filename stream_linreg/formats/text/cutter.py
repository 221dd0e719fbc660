"""Cuts a text input into pieces of whole records, each of which decodes by itself."""

import codecs
import logging
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from stream_linreg.arrays import Block, Bytes, Ints, Texts
from stream_linreg.errors import InputError
from stream_linreg.formats.buffers import InputBuffer
from stream_linreg.formats.protocol import EVENTS_A_PIECE, events_a_piece
from stream_linreg.formats.text.csv.decimal_mark import DecimalSearch
from stream_linreg.formats.text.csv.totals import HEAD_BYTES, TOTALS_ROW, TotalsWatch
from stream_linreg.formats.text.decoder import TextDecoder
from stream_linreg.formats.text.dialect import Dialect
from stream_linreg.formats.text.event import OVERSIZE_SAMPLE, TOO_LONG
from stream_linreg.formats.text.scanner.framing import (
    JSON_LINES,
    LF,
    OUTSIDE,
    UNKNOWN,
    find_objects,
    lines_end,
    skim_object,
)
from stream_linreg.formats.text.sniff import LongFirstLine, Opening, Sniffer, Undecided
from stream_linreg.limits import MAX_EVENT_BYTES
from stream_linreg.settings.input import InputSettings
from stream_linreg.settings.model import ModelSettings

log = logging.getLogger("stream_linreg")

Decode = Callable[[], Block]

SAMPLE_BYTES = 4096
_UNREADABLE = {
    (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE): "this is UTF-32 text: add --encoding utf-32",
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "this is UTF-16 text: add --encoding utf-16",
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): "this is a workbook or a zip archive: save or unpack it as CSV",
    (b"BZh91AY", b"\xfd7zXZ"): "only gzip and zstd are unpacked: pipe this through its own program",
}


class TextCutter:
    """A `Cutter`. Making one waits until the input shows its dialect, unless that is `known`."""

    def __init__(
        self,
        buffer: InputBuffer,
        name: str,
        live: bool,
        known: Dialect | None,
        model: ModelSettings,
        settings: InputSettings,
        decoder_for: Callable[[Dialect], TextDecoder],
    ):
        self._buffer, self._live, self._decoder_for = buffer, live, decoder_for
        self._most_events = events_a_piece(model)
        buffer.long_reads = self._most_events == EVENTS_A_PIECE and not live
        self._ends_in_object = False
        self._long_first_lines: list[bytes] = []  # a sample of each
        opening = Opening(known, 0) if known else self._sniff(model, settings)
        self._dialect = opening.dialect.with_given_decimal(settings.decimal)
        self._delimiter, self._newline = self._dialect.framing, ord(self._dialect.newline)
        self.terminators = b"" if self._dialect.format == "json" else b"\r\n"
        if opening.title_lines:
            log.info("%s: skipped %d line(s) above the header", name, opening.title_lines)
        line = 1 + len(self._long_first_lines) + int((buffer.view()[: opening.start] == self._newline).sum())
        buffer.consume(opening.start)
        self._start = buffer.offset
        self._totals = TotalsWatch(
            self._dialect, b"" if live else buffer.peek(HEAD_BYTES), self._decode_lines
        )
        self._search = DecimalSearch(model, self._dialect, live, line)
        while not live and not self._search.done:
            self._search_on()
            if not self._search.done:
                buffer.fill()
        if self._search.done:
            self._dialect = self._search.verdict()

    def _sniff(self, model: ModelSettings, settings: InputSettings) -> Opening:
        buffer = self._buffer
        while True:
            data, size = buffer.view(), len(buffer)
            first = data[: min(size, 8)].tobytes()
            for signatures, problem in _UNREADABLE.items():
                if size >= 4 and first.startswith(signatures):
                    raise InputError(problem)
            if buffer.interruption and LF in data[:size]:
                size = lines_end(data, 0, size, JSON_LINES, LF, False, False)
            try:
                return Sniffer(data, size, buffer.ended, self._live, model.target, settings).opening()
            except Undecided:
                pass
            except LongFirstLine:
                self._long_first_lines += self._skip_line(LF)
                continue
            buffer.fill()

    def pieces(self) -> Iterator[Decode]:
        if self._buffer.offset == self._start:
            yield from map(self._refuse, self._long_first_lines)
        yield from self._objects() if self._dialect.format == "json" else self._lines()

    def dialect(self) -> dict[str, Any]:
        return self._dialect._asdict() | {"columns": list(self._dialect.columns)}

    def first_event(self, head: bytes) -> bytes:
        end = self._dialect.newline.encode() if self._dialect.format == "csv" else b"}"
        return head.lstrip().partition(end)[0].rstrip()

    def ends_mid_event(self) -> bool:
        return self._buffer.tail[-1:] not in (b"\n", b"\r") if self.terminators else self._ends_in_object

    def _decode_lines(self, data: Bytes, size: int) -> Block:
        return self._decoder_for(self._dialect).decode_lines(data, size)

    def _refuse(self, sample: bytes, reason: str = TOO_LONG) -> Decode:
        return partial(self._decoder_for(self._dialect).refuse, sample, reason)

    def _whole_lines(self) -> int:
        buffer = self._buffer
        data, size, final = buffer.view(), len(buffer), buffer.complete
        if buffer.interruption and self._live:  # a quote that is still open must not hold back later lines
            size, final = lines_end(data, 0, size, JSON_LINES, self._newline, False, False), True
        return lines_end(data, 0, size, self._delimiter, self._newline, final, False)

    def _search_on(self) -> None:
        buffer, search, size = self._buffer, self._search, self._whole_lines()
        final = buffer.ended or len(buffer) - size > MAX_EVENT_BYTES + 1
        search.feed(buffer.view(), self._start + search.searched - buffer.offset, size, final)

    def _take_objects(self, starts: Ints, ends: Ints) -> Decode:
        decoder, records = (
            self._decoder_for(self._dialect),
            Texts(self._buffer.take(int(ends[-1])), starts, ends),
        )
        return lambda: decoder.unpack(records).block

    def _take_lines(self, size: int) -> Iterator[Decode]:
        while size > 0:
            data, part = self._buffer.view(), size
            if size > self._most_events:
                lines = 1 + int(np.count_nonzero(data[:SAMPLE_BYTES] == self._newline))
                most = self._most_events * SAMPLE_BYTES // lines
                if most < size:
                    part = lines_end(data, 0, most, self._delimiter, self._newline, False, False) or size
            yield partial(self._decoder_for(self._dialect).decode_lines, self._buffer.take(part), part)
            size -= part

    def _take_rows(self, size: int) -> Iterator[Decode]:
        """Like `_take_lines`, but a row of totals waits until it is known whether the table ends there."""
        buffer = self._buffer
        rows = self._totals.rows_before(buffer.view(), size, buffer.offset - self._start)
        if (buffer.interruption and self._live) or len(buffer) > MAX_EVENT_BYTES:
            rows = size
        yield from self._take_lines(rows)
        if rows < size and buffer.complete and size - rows == len(buffer):
            end = lines_end(buffer.view(), 0, len(buffer), self._delimiter, self._newline, True, True)
            yield self._refuse(buffer.take(end)[:end].tobytes().rstrip(b"\r\n"), TOTALS_ROW)
            yield from self._take_rows(len(buffer))

    def _lines(self) -> Iterator[Decode]:
        buffer, search = self._buffer, self._search
        while True:
            if not search.done:
                self._search_on()
                yield from self._take_rows(self._start + search.safe - buffer.offset)
                if search.done:
                    self._dialect = search.verdict()
            if search.done:
                yield from self._take_rows(self._whole_lines())
                if len(buffer) > MAX_EVENT_BYTES + 1:
                    yield from map(self._refuse, self._skip_line(self._newline))
                    continue
            if buffer.ended:
                return
            buffer.fill()

    def _objects(self) -> Iterator[Decode]:
        buffer = self._buffer
        while True:
            starts, ends = np.empty((2, min(len(buffer) + 2, self._most_events)), np.int64)
            count = find_objects(buffer.view(), 0, len(buffer), starts, ends)
            rest = int(starts[count])
            if count:
                yield self._take_objects(starts[:count], ends[:count])
            elif len(buffer) - rest > MAX_EVENT_BYTES:
                buffer.consume(rest)
                yield from map(self._refuse, self._skip_object())
            elif buffer.ended:
                if buffer.complete and rest < len(buffer):
                    self._ends_in_object = True
                    yield self._take_objects(np.array([rest]), np.array([len(buffer)]))
                return
            else:
                buffer.consume(rest)
                buffer.fill()

    def _skip_line(self, newline: int) -> list[bytes]:
        return self._skip(
            lambda data, size: lines_end(data, 0, size, JSON_LINES, newline, False, True) or UNKNOWN
        )

    def _skip_object(self) -> list[bytes]:
        state = [*OUTSIDE]

        def find_end(data: Bytes, size: int) -> int:
            end, *state[:] = skim_object(data, 0, size, tuple(state), False)
            return end

        return self._skip(find_end)

    def _skip(self, find_end: Callable[[Bytes, int], int]) -> list[bytes]:
        """Pass an over-size event without holding it. Gives a sample of it, unless reading broke off."""
        buffer, sample = self._buffer, self._buffer.peek(OVERSIZE_SAMPLE)
        while (end := find_end(buffer.view(), len(buffer))) == UNKNOWN:
            buffer.consume(len(buffer))
            if not buffer.fill():
                return [sample] if buffer.complete else []
        buffer.consume(end)
        return [sample]
