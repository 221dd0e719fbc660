"""Where records end, when that takes more than finding a line break.

Each answer depends only on the bytes from the record's start, so it is the same however reads were cut.
"""

from stream_linreg import limits
from stream_linreg.arrays import Bytes, Ints
from stream_linreg.jit import inline, kernel
from stream_linreg.jit.words import byte_at, find_byte, find_stop, i64

QUOTE, BACKSLASH, SPACE, CR, LF, COMMA, COLON = b'"\\ \r\n,:'
OPEN_BRACE, CLOSE_BRACE, OPEN_BRACKET, CLOSE_BRACKET = b"{}[]"
TAB = 9
# In place of a delimiter: lines in which a quote cannot hide a line break, and records that are never split.
JSON_LINES, WHOLE_RECORD = 0, -1
OUTSIDE = (0, 0, 0, 0, 0, 0)  # the state of `skim_object` before an object
UNKNOWN = -1  # more input is needed


@inline
def _closing_quote(data: Bytes, opening: int, end: int, delimiter: int, newline: int, final: bool) -> int:
    """Where the quoted cell closes; `opening` if the quote is a stray one; or UNKNOWN."""
    position, lines = opening + 1, 0
    while True:
        position = find_stop(data, position, end, QUOTE, newline, newline, 0)
        if (lines > limits.MAX_QUOTED_LINES) | ((lines > 0) & (position - opening > limits.MAX_QUOTED_BYTES)):
            return opening
        if position + 1 >= end and not final:
            return UNKNOWN
        if position == end:
            return opening
        if byte_at(data, position) == newline:
            position, lines = position + 1, lines + 1
        elif (position + 1 < end) & (byte_at(data, position + 1) == QUOTE):
            position += 2
        else:
            after = byte_at(data, position + 1)
            ends_cell = (position + 1 == end) | (after == delimiter) | (after == CR) | (after == LF)
            return position if ends_cell | (lines == 0) else opening


@inline
def line_end(data: Bytes, start: int, end: int, delimiter: int, newline: int, final: bool) -> int:
    """The line break that ends the record at `start`. With none: `end` if that is final, or UNKNOWN."""
    if delimiter == JSON_LINES:
        position: int = find_byte(data, start, end, newline)
        return position if final or position < end else UNKNOWN
    quote, position = QUOTE, start
    while True:
        position = find_stop(data, position, end, quote, newline, newline, 0)
        if position == end:
            return end if final else UNKNOWN
        if byte_at(data, position) == newline:
            return position
        before = position - 1
        while before >= start and byte_at(data, before) == SPACE and delimiter != SPACE:
            before -= 1
        if before < start or byte_at(data, before) == delimiter:
            closing = _closing_quote(data, position, end, delimiter, newline, final)
            if closing == UNKNOWN:
                return UNKNOWN
            if closing == position:
                quote = newline
            position = closing
        position += 1


@kernel
def lines_end(data: Bytes, start: int, end: int, delimiter: int, newline: int, final: bool, one: bool) -> int:
    """The position after the whole records that follow `start`, or after `one`; `start` if none."""
    if not one:  # before the first quote, every line break ends a record
        plain = end if delimiter == JSON_LINES else find_stop(data, start, end, QUOTE, QUOTE, QUOTE, 0)
        while plain > start and byte_at(data, plain - 1) != newline:
            plain -= 1
        start = plain
    while start < end:
        stop = line_end(data, start, end, delimiter, newline, final)
        if stop == UNKNOWN:
            break
        start = stop + 1
        if one:
            break
    return start if start < end else end


@kernel
def skim_object(data: Bytes, position: int, end: int, state: tuple[int, ...], alone: bool) -> tuple[int, ...]:
    """Where the JSON object ends, or UNKNOWN; then the state with which to go on after more is read.

    A broken object ends where that shows: at a line break inside a string, or before a brace that stands
    where no value is due. Unless the object is `alone`, a brace that starts a line starts the next object.
    """
    # `arrays` has a bit for each open level, the innermost lowest, which is set if that level is an array.
    depth, in_string, escaped, last, previous, arrays = state
    while position < end:
        byte = byte_at(data, position)
        if in_string:
            if byte == LF:
                break
            in_string = escaped | (byte != QUOTE)
            escaped = (escaped ^ 1) & (byte == BACKSLASH)
        elif depth == 0 and last != 0:  # junk between objects runs to the end of its line, or the next object
            if (byte == LF) | (byte == OPEN_BRACE):
                break
        elif byte > SPACE:
            if (byte == OPEN_BRACE) & (depth > 0):
                in_array = (arrays & 1 != 0) & ((last == OPEN_BRACKET) | (last == COMMA))
                if not (in_array | ((last == COLON) & (alone | (previous != LF)))):
                    break
            in_string = (byte == QUOTE) & (depth > 0)
            if (byte == OPEN_BRACE) | (byte == OPEN_BRACKET):
                depth, arrays = depth + 1, arrays << 1 | (byte == OPEN_BRACKET)
            elif ((byte == CLOSE_BRACE) | (byte == CLOSE_BRACKET)) & (depth > 0):
                depth, arrays = depth - 1, arrays >> 1
                if depth == 0:
                    return position + 1, 0, 0, 0, 0, 0, 0
            last = byte
        previous = byte
        position += 1
    return (
        position if position < end else UNKNOWN,
        depth,
        i64(in_string),
        i64(escaped),
        last,
        previous,
        arrays,
    )


@kernel
def find_objects(data: Bytes, position: int, end: int, starts: Ints, ends: Ints) -> int:
    """Locate whole objects, in arrays or not, and give their count. `starts[count]` is where the rest is."""
    count = 0
    while position < end and count + 1 < len(starts):
        byte = byte_at(data, position)
        if (byte <= SPACE) | (byte == COMMA) | (byte == OPEN_BRACKET) | (byte == CLOSE_BRACKET):
            position += 1
            continue
        stop = skim_object(data, position, end, OUTSIDE, False)[0]
        if stop == UNKNOWN:
            break
        starts[count], ends[count] = position, stop
        position, count = stop, count + 1
    starts[count] = position
    return count


@inline
def is_blank(data: Bytes, start: int, end: int) -> bool:
    while start < end and byte_at(data, start) in (SPACE, TAB, CR, LF):
        start += 1
    return start >= end


@inline
def is_one_event(data: Bytes, start: int, end: int, framing: int) -> bool:
    """Whether a record must not be split: it is one line, one pretty-printed JSON value, or binary."""
    if framing == WHOLE_RECORD or byte_at(data, start) == 0 or find_byte(data, start, end, LF) == end:
        return True
    if framing == JSON_LINES:
        stop = skim_object(data, start, end, OUTSIDE, True)[0]
        if stop != UNKNOWN and is_blank(data, stop, end):
            return True
    # Avro and Protobuf hold newlines by chance, and begin with control bytes or soon have some.
    head_end = min(end, start + 16)
    return bool(find_stop(data, start, head_end, 0, 0, 0, TAB) < head_end)
