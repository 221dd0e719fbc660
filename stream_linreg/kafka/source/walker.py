"""Kernels that walk Kafka's record batches (message format 2). They trust no length in the data."""

from functools import partial

import numpy as np

from stream_linreg.arrays import Bytes, Ints, Texts
from stream_linreg.formats.text.scanner.framing import CR, LF, is_blank, is_one_event, line_end
from stream_linreg.jit import Kernel, inline, kernel, subroutine
from stream_linreg.kafka.source.crc import crc32c

# Where a batch's header has each field.
_LENGTH, _EPOCH, _MAGIC, _CRC, _ATTRIBUTES, _LAST_DELTA = 8, 12, 16, 17, 21, 23
_FIRST_TIME, _MAX_TIME, _PRODUCER, _COUNT, HEADER_BYTES = 27, 35, 43, 57, 61
_CODEC_BITS, _BROKER_TIME, _TRANSACTIONAL, _CONTROL = 7, 8, 16, 32

# A row for each batch to be read: where its records are, and what their deltas count from.
BODY_START, BODY_END, RECORDS, CODEC, BASE_OFFSET, NEXT_OFFSET, EPOCH, BASE_TIME, OWN_TIMES = range(9)
BATCH_COLUMNS = 9

# The events table has these rows, and a column for each event. The kernel fills the first seven.
# HEADERS_END is END, unless the headers that follow the value name a schema.
OFFSET, TIME, START, END, KEY_START, KEY_END, HEADERS_END, PARTITION, OVERSIZED = range(9)
EVENT_FIELDS = 9

# The names of those headers.
VALUE_SCHEMA, KEY_SCHEMA = range(2)
_NAMES = np.array([list(name.ljust(17, b"\0")) for name in (b"__value_schema_id", b"__key_schema_id")])
_NAME_SIZES = np.count_nonzero(_NAMES, axis=1)

FINE, FULL, BAD_CHECKSUM, OLD_FORMAT, MALFORMED = range(5)


@inline
def _integer(data: Bytes, at: int, size: int) -> int:
    value = 0
    for k in range(size):
        value = value << 8 | data[at + k]
    return value << (64 - 8 * size) >> (64 - 8 * size)


@inline
def _varint(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """A zigzag varint and the place after it, which is past `end` if it is broken."""
    value = 0
    shift = 0
    while at < end and shift < 64:
        byte = data[at]
        at += 1
        value |= (byte & 127) << shift
        if byte < 128:
            return (value >> 1 & 0x7FFFFFFFFFFFFFFF) ^ -(value & 1), at
        shift += 7
    return 0, end + 1


@inline
def _span(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """Bytes after their length: their start (-1 for null) and end, which is past `end` if broken."""
    length, at = _varint(data, at, end)
    if length < -1 or length > end - at:
        return -1, end + 1
    return (-1, at) if length < 0 else (at, at + length)


@subroutine
def _schema_header(data: Bytes, at: int, end: int, which: int) -> tuple[int, int]:
    """The span of the last such header's value, among a record's headers. With none, its start is -1."""
    found = -1, -1
    count, at = _varint(data, at, end)
    while count > 0 and at < end:
        name, name_end = _span(data, at, end)
        start, at = _span(data, name_end, end)
        same = at <= end and name >= 0 and name_end - name == _NAME_SIZES[which]
        for k in range(_NAME_SIZES[which] * same):
            same &= data[name + k] == _NAMES[which, k]
        found, count = (start, at) if same else found, count - 1
    return found


@kernel
def find_schema_headers(value_ends: Ints, headers_ends: Ints, which: int, out: Texts) -> None:
    for i in range(len(value_ends)):
        out.starts[i], out.ends[i] = _schema_header(out.data, value_ends[i], headers_ends[i], which)


@kernel
def index_batches(
    data: Bytes, size: int, offset: int, epoch: int, aborted: Ints, batches: Ints
) -> tuple[int, int, int, int, int]:
    """Check whole batches, and list those with committed records from `offset` on.

    `aborted` has (producer id, first offset) for each aborted transaction, by offset. It is overwritten.
    Gives the rows filled, the offset and epoch reached, a status, and the offset after a faulty batch.
    """
    count = at = 0
    ended = begun = 0  # rows of `aborted` between these two are open here
    while at + _MAGIC < size:
        base = _integer(data, at, 8)
        length = _integer(data, at + _LENGTH, 4)
        end = at + _EPOCH + length
        if end > size:
            break
        if data[at + _MAGIC] < 2:
            return count, offset, epoch, OLD_FORMAT, max(base, offset) + 1
        if end < at + HEADER_BYTES or data[at + _MAGIC] != 2:
            return count, offset, epoch, MALFORMED, offset + 1
        after = base + _integer(data, at + _LAST_DELTA, 4) + 1
        if crc32c(data, at + _ATTRIBUTES, end) != _integer(data, at + _CRC, 4) & 0xFFFFFFFF:
            return count, offset, epoch, BAD_CHECKSUM, max(after, offset + 1)
        if not 0 <= base < after:
            return count, offset, epoch, MALFORMED, offset + 1

        attributes = data[at + _ATTRIBUTES + 1]
        wanted = after > offset and not attributes & _CONTROL and _integer(data, at + _COUNT, 4) > 0
        if attributes & _TRANSACTIONAL:
            while begun < len(aborted) and aborted[begun, 1] < after:
                begun += 1
            for row in range(ended, begun):
                if aborted[row, 0] == _integer(data, at + _PRODUCER, 8):
                    wanted = False
                    if attributes & _CONTROL:  # a producer's next marker can only be this abort
                        aborted[row, 0] = aborted[ended, 0]
                        ended += 1
                    break
        if after > offset:
            offset = after
            epoch = _integer(data, at + _EPOCH, 4)
        if wanted:
            own_times = not attributes & _BROKER_TIME
            batches[count, BODY_START] = at + HEADER_BYTES
            batches[count, BODY_END] = end
            batches[count, RECORDS] = _integer(data, at + _COUNT, 4)
            batches[count, CODEC] = attributes & _CODEC_BITS
            batches[count, BASE_OFFSET] = base
            batches[count, NEXT_OFFSET] = after
            batches[count, EPOCH] = epoch
            batches[count, BASE_TIME] = _integer(data, at + (_FIRST_TIME if own_times else _MAX_TIME), 8)
            batches[count, OWN_TIMES] = own_times
            count += 1
        at = end
    return count, offset, epoch, FINE, offset


@partial(Kernel, callee_folders=("formats/text/scanner",))
def walk_records(
    data: Bytes, batches: Ints, offset: int, framing: int, events: Ints
) -> tuple[int, int, int, int]:
    """Put the events of uncompressed batches, from `offset` on, in `events`, never part of a record.

    Batches' rows are moved past what was read, so that a later call goes on from there.
    Gives the events filled, the batches finished, the offset reached, and a status.
    """
    count = 0
    for row in range(len(batches)):
        batch = batches[row]
        while batch[RECORDS] > 0:
            at, end = _span(data, batch[BODY_START], batch[BODY_END])
            if at < 0:
                return count, row, offset, MALFORMED
            time_delta, at = _varint(data, at + 1, end)
            offset_delta, at = _varint(data, at, end)
            key_start, key_end = _span(data, at, end)
            start, value_end = _span(data, key_end, end)
            own_offset = batch[BASE_OFFSET] + offset_delta
            if value_end > end or offset_delta < 0 or own_offset >= batch[NEXT_OFFSET]:
                return count, row, offset, MALFORMED

            if own_offset >= offset:
                is_bare = is_named = False  # a bare value is binary, and may even be empty
                if value_end < end and data[value_end]:
                    is_bare = _schema_header(data, value_end, end, VALUE_SCHEMA)[0] >= 0
                    is_named = is_bare or _schema_header(data, value_end, end, KEY_SCHEMA)[0] >= 0
                whole = start < 0 or is_bare or is_one_event(data, start, value_end, framing)
                filled = count
                while 0 <= start < value_end + is_bare:
                    stop = value_end if whole else line_end(data, start, value_end, framing, LF, True)
                    if is_bare or not is_blank(data, start, stop):
                        if filled == events.shape[1]:
                            return count, row, offset, FULL
                        events[OFFSET, filled] = own_offset
                        events[TIME, filled] = batch[BASE_TIME] + time_delta * batch[OWN_TIMES]
                        events[START, filled] = start
                        events[END, filled] = stop - (not whole and data[stop - 1] == CR)
                        events[HEADERS_END, filled] = end if is_named and whole else events[END, filled]
                        events[KEY_START, filled] = key_start
                        events[KEY_END, filled] = key_end
                        filled += 1
                    start = stop + 1
                count = filled
                offset = own_offset + 1
            batch[BODY_START] = end
            batch[RECORDS] -= 1
        offset = max(offset, batch[NEXT_OFFSET])
    return count, len(batches), offset, FINE
