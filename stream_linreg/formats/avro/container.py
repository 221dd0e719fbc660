"""Avro's container files: a header with the schema, then blocks of records that each end in a marker."""

import base64
import bz2
import io
import lzma
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import cramjam
import fastavro
import numpy as np
import zstandard

from stream_linreg import limits
from stream_linreg.arrays import Block, Texts
from stream_linreg.errors import InputError
from stream_linreg.formats.avro.walker import FOLLOWS
from stream_linreg.formats.blocks import padded
from stream_linreg.formats.buffers import InputBuffer
from stream_linreg.formats.merging import with_originals
from stream_linreg.formats.typed.walking import RecordWalker

# Blocks are small, so a piece gathers them up to about this many inflated bytes.
PIECE_BYTES = 2 << 20
_MOST_EMPTY_RECORDS = 1 << 16  # in a block; any other record takes a byte at least
_MARKER_BYTES = 16
_CAP = limits.MAX_INFLATED_BYTES + 1
_FAULTS: Any = (zlib.error, lzma.LZMAError, OSError, cramjam.DecompressionError, zstandard.ZstdError)
_HEADER = {
    "type": "record",
    "name": "Header",
    "fields": [
        {"name": "magic", "type": {"type": "fixed", "name": "Magic", "size": 4}},
        {"name": "meta", "type": {"type": "map", "values": "bytes"}},
        {"name": "sync", "type": {"type": "fixed", "name": "Sync", "size": _MARKER_BYTES}},
    ],
}


def _snappy(body: bytes) -> bytes:
    if cramjam.snappy.decompress_raw_len(body[:-4]) >= _CAP:
        raise OSError("it inflates too far")
    content = bytes(cramjam.snappy.decompress_raw(body[:-4]))
    if zlib.crc32(content) != int.from_bytes(body[-4:]):
        raise OSError("it fails its checksum")
    return content


def _zstandard(body: bytes) -> bytes:
    reader, content = zstandard.ZstdDecompressor().stream_reader(body, read_across_frames=True), bytearray()
    while len(content) < _CAP and (part := reader.read(8 * len(body))):
        content += part
    return bytes(content)


_CODECS: dict[str, Callable[[bytes], bytes]] = {
    "null": bytes,
    "deflate": lambda body: zlib.decompressobj(-15).decompress(body, _CAP),
    "snappy": _snappy,
    "zstandard": _zstandard,
    "bzip2": lambda body: bz2.BZ2Decompressor().decompress(body, _CAP),
    "xz": lambda body: lzma.LZMADecompressor().decompress(body, _CAP),
}


def _read_header(buffer: InputBuffer) -> dict[str, Any]:
    while len(buffer) <= limits.MAX_ANSWER_BYTES:
        head = io.BytesIO(buffer.peek(len(buffer)))
        try:
            header: Any = fastavro.schemaless_reader(head, _HEADER)
        except (EOFError, IndexError, ValueError, OverflowError, MemoryError):
            if buffer.fill():
                continue
            break
        buffer.consume(head.tell())
        schema, codec = (
            header["meta"].get(key, b"null").decode(errors="replace") for key in ("avro.schema", "avro.codec")
        )
        return {
            "format": "avro",
            "schema": schema,
            "codec": codec,
            "marker": base64.b64encode(header["sync"]).decode(),
        }
    raise buffer.interruption or InputError("the Avro header is truncated or damaged")


class AvroCutter:
    """A `Cutter`."""

    terminators = b""

    def __init__(
        self,
        buffer: InputBuffer,
        live: bool,
        known: dict[str, Any] | None,
        walker_for: Callable[[str], RecordWalker],
        most_events: int,
    ) -> None:
        self._buffer, self._live, self._dialect = buffer, live, known or _read_header(buffer)
        if (codec := self._dialect["codec"]) not in _CODECS:
            raise InputError(f"the Avro codec {codec[:40]!r} is none of {', '.join(_CODECS)}")
        self._inflate, self._marker = _CODECS[codec], base64.b64decode(self._dialect["marker"])
        self._most_events = most_events
        self._walker = walker_for(self._dialect["schema"])

    def dialect(self) -> dict[str, Any]:
        return self._dialect

    def first_event(self, head: bytes) -> bytes:
        """The start of the first block's content, which an edit further on leaves as it is."""
        count, at = _long(head, 0)
        size, at = _long(head, at)
        return head[at : at + max(min(size // max(count, 1), 64), 0)]

    def ends_mid_event(self) -> bool:
        return False

    def pieces(self) -> Iterator[Callable[[], Block]]:
        bodies: list[bytes] = []
        counts: list[int] = []
        size = records = 0
        while True:
            try:
                block = self._next_block(waits=not (self._live and bodies))
            except InputError:
                if bodies:
                    yield partial(self._decode, bodies, counts)
                raise
            if block and block[0]:
                counts.append(block[0])
                bodies.append(block[1])
                size, records = size + len(block[1]), records + block[0]
            if block is None and not bodies:
                return
            if block is None or size >= PIECE_BYTES or records >= self._most_events:
                yield partial(self._decode, bodies, counts)
                bodies, counts, size, records = [], [], 0, 0

    def _next_block(self, waits: bool) -> tuple[int, bytes] | None:
        """Consume a block, and give its count and content. None at the end, or if it has yet to come."""
        buffer = self._buffer
        while True:
            head = buffer.peek(min(len(buffer), 20))
            count, at = _long(head, 0)
            size, at = _long(head, at)
            if at <= len(head) or len(head) == 20:
                if not (count >= 0 and 0 <= size < _CAP and at <= len(head)):
                    raise self._damaged("its length is impossible")
                if len(buffer) >= at + size + _MARKER_BYTES:
                    break
            if not (waits and buffer.fill()):
                if buffer.complete and len(buffer):
                    raise InputError("the Avro data is truncated; every whole block before the cut was read")
                return None
        data = buffer.view().data
        if data[at + size : at + size + _MARKER_BYTES] != self._marker:
            raise self._damaged("its marker is wrong")
        try:
            content = self._inflate(bytes(data[at : at + size]))
        except _FAULTS as error:
            raise self._damaged(str(error)) from None
        if len(content) >= _CAP or count > min(
            max(len(content), _MOST_EMPTY_RECORDS), limits.MAX_RECORD_VALUES
        ):
            raise self._damaged(f"it is over {limits.MAX_INFLATED_BYTES >> 20} MiB, or has too many records")
        buffer.consume(at + size + _MARKER_BYTES)
        return count, content

    def _damaged(self, why: str) -> InputError:
        return InputError(f"the Avro block at byte {self._buffer.offset:,} cannot be read: {why}")

    def _decode(self, bodies: list[bytes], counts: list[int]) -> Block:
        sizes = np.fromiter(map(len, bodies), np.int64, len(bodies))
        records = Texts(padded(*bodies), np.full(sum(counts), FOLLOWS), np.repeat(np.cumsum(sizes), counts))
        records.starts[np.cumsum(counts) - counts] = np.cumsum(sizes) - sizes
        return with_originals(self._walker.unpack(records), records).block


def _long(data: bytes, at: int) -> tuple[int, int]:
    """A zigzag varint and the place after it, which is past the data if it is not all there."""
    value = 0
    for k, byte in enumerate(data[at : at + 10]):
        value |= (byte & 127) << 7 * k
        if byte < 128:
            return (value >> 1) ^ -(value & 1), at + k + 1
    return 0, len(data) + 1
