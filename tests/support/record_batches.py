"""Kafka record batches made by kafka-python's builder, and the walker's reading of them."""

import struct

from crc32c import crc32c
from kafka.record.default_records import DefaultRecordBatchBuilder

from stream_linreg.formats.text.scanner.framing import JSON_LINES
from stream_linreg.kafka.private import Offset
from stream_linreg.kafka.source import walker
from stream_linreg.kafka.source.codecs import Inflater
from stream_linreg.kafka.source.fetch import Fetch

CSV = ord(",")


def build_batch(base, records, codec=0, producer=-1, control=False):
    """Records are (offset delta, time, key, value). With a producer id the batch is transactional."""
    builder = DefaultRecordBatchBuilder(2, codec, producer >= 0, producer, 0, 0, 1 << 30)
    for record in records:
        builder.append(*record, [])
    batch = builder.build()
    struct.pack_into(">q", batch, 0, base)
    batch[22] |= 32 * control
    return resealed(batch)


def resealed(batch):
    """The batch with a checksum that fits its content."""
    return bytes(batch[:17]) + struct.pack(">I", crc32c(batch[21:])) + bytes(batch[21:])


def read_events(raw, offset=0, aborted=(), csv=False):
    """Each event's (offset, time, key, value), having checked that its spans lie within the data."""
    found = []
    for piece in Fetch(raw, Offset(offset), list(aborted)).pieces(
        Inflater(1 << 20), CSV if csv else JSON_LINES
    ):
        data = piece.data.tobytes()
        for at, time, start, end, key_start, key_end in piece.events[: walker.HEADERS_END].T.tolist():
            assert 0 <= start <= end <= len(data) and (key_start < 0 or key_start <= key_end <= start)
            assert offset <= at < piece.after.number
            found.append((at, time, None if key_start < 0 else data[key_start:key_end], data[start:end]))
    return found
