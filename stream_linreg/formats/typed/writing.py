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
    for place in range(count):
        out[u64(at + count - 1 - place)] = u64(ZERO) + rest % u64(10)
        rest //= u64(10)
    return at + count


@inline
def _put_pair(out: Bytes, at: int, mark: int, number: Word) -> int:
    out[u64(at)] = mark
    return _put_digits(out, at + 1, number, 2)


@inline
def _over(number: int, divisor: int) -> int:
    """For a number that is not negative. With a constant divisor it is one multiplication."""
    return i64(u64(number) // u64(divisor))


@inline
def in_seconds(count: int, scale: int) -> tuple[int, int]:
    """Whole seconds and nanoseconds, from a count of 10^-scale seconds."""
    if scale == 3:
        return count // 10**3, count % 10**3 * 10**6
    if scale == 6:
        return count // 10**6, count % 10**6 * 10**3
    return (count // 10**9, count % 10**9) if scale else (count, 0)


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
    return _put_pair(out, _put_pair(out, _put_digits(out, at, year, 4), DASH, month), DASH, day)


@subroutine
def put_time(out: Bytes, at: int, meaning: int, seconds: int, nanos: int) -> int:
    """ISO 8601, with 0, 3, 6 or 9 decimals. Nothing outside the years 1 to 9999, which stands for "never"."""
    if not FIRST_DAY * DAY_SECONDS <= seconds < (LAST_DAY + 1) * DAY_SECONDS:
        return at
    if meaning == TIME_OF_DAY and not 0 <= seconds < DAY_SECONDS:
        return at
    # Howard Hinnant's civil_from_days: years begin in March, and repeat every 400 from the year 0.
    seconds += 719_468 * DAY_SECONDS
    days = _over(seconds, DAY_SECONDS)
    seconds -= days * DAY_SECONDS
    if meaning != TIME_OF_DAY:
        era = _over(days, 146_097)
        of_era = days - 146_097 * era
        year = _over(of_era - _over(of_era, 1460) + _over(of_era, 36_524) - _over(of_era, 146_096), 365)
        of_year = of_era - (365 * year + _over(year, 4) - _over(year, 100))
        month = _over(5 * of_year + 2, 153)
        day, is_late = of_year - _over(153 * month + 2, 5) + 1, i64(month >= 10)
        at = put_date(out, at, 400 * era + year + is_late, month + 3 - 12 * is_late, day)
        if meaning == DATE:
            return at
        out[u64(at)] = LETTER_T
        at += 1
    hours, minutes = _over(seconds, 3600), _over(seconds, 60)
    at = _put_pair(out, _put_digits(out, at, hours, 2), COLON, minutes - 60 * hours)
    at = _put_pair(out, at, COLON, seconds - 60 * minutes)
    if nanos:
        out[u64(at)] = POINT
        _put_digits(out, at + 1, nanos, 9)
        at += 4 if nanos % 10**6 == 0 else 7 if nanos % 10**3 == 0 else 10
    out[u64(at)] = LETTER_Z
    return at + i64(meaning == INSTANT)
