"""Kernels that write typed values as the text that JSON would hold. Each gives where its text ends."""

from stream_linreg.arrays import Bytes
from stream_linreg.formats.typed.nodes import DATE, INSTANT, TIME_OF_DAY
from stream_linreg.jit import inline, subroutine
from stream_linreg.jit.words import Word, byte_at, i64, u64

ZERO, DASH, COLON, POINT, LETTER_T, LETTER_Z, LETTER_A = b"0-:.TZa"
DAY_SECONDS = 86_400
FIRST_DAY, LAST_DAY = -719_162, 2_932_896  # of the years 1 to 9999, counted from 1970
LONGEST_TEXT = 32


@inline
def _put_digits(out: Bytes, at: int, number: Word, count: int) -> int:
    rest = u64(number)
    for place in range(at + count - 1, at - 1, -1):
        out[u64(place)] = u64(ZERO) + rest % u64(10)
        rest //= u64(10)
    return at + count


@inline
def _put_marked(out: Bytes, at: int, mark: int, number: int, count: int) -> int:
    out[u64(at)] = mark
    return _put_digits(out, at + 1, number, count)


@subroutine
def put_integer(out: Bytes, at: int, number: int, signed: bool) -> int:
    is_negative = signed & (number < 0)
    size = u64(-number if is_negative else number)
    count, rest = 1, size // u64(10)
    while rest:
        count, rest = count + 1, rest // u64(10)
    out[u64(at)] = DASH
    return _put_digits(out, at + i64(is_negative), size, count)


@subroutine
def put_hex(out: Bytes, at: int, data: Bytes, start: int, size: int, dashed: bool) -> int:
    for k in range(2 * size):
        if dashed and k in (8, 12, 16, 20):
            out[u64(at)] = DASH
            at += 1
        digit = byte_at(data, start + k // 2) >> (0 if k & 1 else 4) & 15
        out[u64(at)] = digit + (ZERO if digit < 10 else LETTER_A - 10)
        at += 1
    return at


@inline
def put_date(out: Bytes, at: int, year: int, month: int, day: int) -> int:
    at = _put_marked(out, _put_digits(out, at, year, 4), DASH, month, 2)
    return _put_marked(out, at, DASH, day, 2)


@subroutine
def put_time(out: Bytes, at: int, meaning: int, seconds: int, nanos: int) -> int:
    """ISO 8601, with 0, 3, 6 or 9 decimals. Nothing outside the years 1 to 9999, which stands for "never"."""
    days, seconds = divmod(seconds, DAY_SECONDS)
    if not FIRST_DAY <= days <= LAST_DAY:
        return at
    if meaning != TIME_OF_DAY:
        # Howard Hinnant's civil_from_days: years begin in March, and repeat every 400.
        era, of_era = divmod(days + 719_468, 146_097)
        year = (of_era - of_era // 1460 + of_era // 36_524 - of_era // 146_096) // 365
        of_year = of_era - (365 * year + year // 4 - year // 100)
        month = (5 * of_year + 2) // 153
        day = of_year - (153 * month + 2) // 5 + 1
        at = put_date(out, at, 400 * era + year + i64(month >= 10), (month + 2) % 12 + 1, day)
        if meaning == DATE:
            return at
        out[u64(at)] = LETTER_T
        at += 1
    at = _put_marked(out, _put_digits(out, at, seconds // 3600, 2), COLON, seconds // 60 % 60, 2)
    at = _put_marked(out, at, COLON, seconds % 60, 2)
    if nanos:
        count = 9
        while nanos % 1000 == 0:
            nanos, count = nanos // 1000, count - 3
        at = _put_marked(out, at, POINT, nanos, count)
    out[u64(at)] = LETTER_Z
    return at + i64(meaning == INSTANT)
