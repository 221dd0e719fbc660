"""The usual spellings of a time: Unix time, plain steps, and dates in digits with any time of day."""

import math
from typing import NamedTuple

import numpy as np

from stream_linreg.arrays import Bytes, Floats, Indices, Ints
from stream_linreg.features.identity import span_at
from stream_linreg.features.tables import Cells
from stream_linreg.jit import inline, kernel, subroutine
from stream_linreg.jit.words import byte_at, same_bytes, u32, u64
from stream_linreg.times.calendar import DAY, HOUR, SECOND, Zone, days_from_date, from_wall_clock, is_date

# What a time was. Up to EITHER it was read. Of a date that ends in its year: DAY_FIRST or MONTH_FIRST if it
# can only be that, EITHER if that makes no difference, and AMBIGUOUS if it does and no order is known.
PLAIN, DATED, DAY_FIRST, MONTH_FIRST, EITHER, AMBIGUOUS, UNREAD, MISSING = range(8)

LARGEST_STEP = 1e8  # a larger number is Unix time, which passed this in 1973
NEAR_STEPS = 1e6  # a count that has grown past that, or looks like a date, is known by its neighbour
DASH, SLASH, DOT, COLON, SPACE, PLUS, COMMA, ZERO = b"-/.: +,0"
LOWER = 0x20
A, C, G, M, P, T, U, Z = b"acgmptuz"


class Reading(NamedTuple):
    zone: Zone
    order: int  # DAY_FIRST or MONTH_FIRST if that is known
    last_step: Floats  # the latest plain time, or NaN


@inline
def _byte(text: Bytes, at: int, end: int) -> int:
    return byte_at(text, at) if at < end else 0


@subroutine
def _digits(text: Bytes, at: int, end: int, most: int) -> tuple[int, int]:
    """The value of up to `most` digits, and where they end."""
    value, end = 0, min(end, at + most)
    while at < end and ZERO <= byte_at(text, at) < ZERO + 10:
        value, at = value * 10 + byte_at(text, at) - ZERO, at + 1
    return value, at


@subroutine
def _fraction(text: Bytes, at: int, end: int) -> tuple[float, int]:
    if _byte(text, at, end) != DOT and _byte(text, at, end) != COMMA:
        return 0.0, at
    digits, after = _digits(text, at + 1, end, 18)
    return digits / 10.0 ** (after - at - 1), after


@subroutine
def _of_number(number: float, reading: Reading) -> tuple[float, int]:
    if not abs(number) < 1e19:
        return np.nan, UNREAD
    if not abs(number - reading.last_step[0]) < NEAR_STEPS:
        for clock_digits in (1, 10_000, 1_000_000):  # 20240131, then with minutes, then with seconds
            if 19_000_000 < number / clock_digits < 21_010_000 and number == math.floor(number):
                date, clock = divmod(int(number), clock_digits)
                year, month, day = date // 10_000, date // 100 % 100, date % 100
                clock *= 1_000_000 // clock_digits
                hour, minute, second = clock // 10_000, clock // 100 % 100, clock % 100
                if is_date(year, month, day) and hour < 24 and minute < 60 and second < 60:
                    wall = (
                        days_from_date(year, month, day) * DAY + (hour * 3600 + minute * 60 + second) * SECOND
                    )
                    return from_wall_clock(reading.zone, wall), DATED
        if abs(number) >= LARGEST_STEP:
            size = abs(number)
            unit = SECOND if size < 1e11 else 1e3 if size < 1e14 else 1.0 if size < 1e17 else 1e-3
            return np.rint(number * unit), DATED
    reading.last_step[0] = number
    return np.rint(number * SECOND), PLAIN


@subroutine
def _utc_offset(text: Bytes, at: int, end: int) -> float:
    """Of the text that ends a time: NaN if it is no zone."""
    letters = _byte(text, at, end) | LOWER, _byte(text, at + 1, end) | LOWER, _byte(text, at + 2, end) | LOWER
    at += 1 if letters[0] == Z else 3 if letters in ((U, T, C), (G, M, T)) else 0
    sign = _byte(text, at, end)
    if sign != PLUS and sign != DASH:
        return 0.0 if at == end else np.nan
    hours, after = _digits(text, at + 1, end, 2)
    minutes, last = _digits(text, after + (_byte(text, after, end) == COLON), end, 2)
    if last < end or after == at + 1 or hours > 23 or minutes > 59:
        return np.nan
    return (hours * 60 + minutes) * 60 * SECOND * (1 if sign == PLUS else -1)


@subroutine
def _with_clock(text: Bytes, at: int, end: int, midnight: float, zone: Zone) -> float:
    """The time at which the text from `at` puts a date; NaN if it is no time of day."""
    if at == end:
        return from_wall_clock(zone, midnight)
    at += byte_at(text, at) == COMMA
    if _byte(text, at, end) != SPACE and _byte(text, at, end) | LOWER != T:
        return np.nan
    hour, after = _digits(text, at + 1, end, 2)
    minute = second = 0
    is_whole, at = after > at + 1, after
    for part in range(2):
        start = at + (_byte(text, at, end) == COLON)
        value, after = _digits(text, start, end, 2)
        is_whole &= after == start + 2 or after == at
        minute, second, at = (minute, value, after) if part else (value, 0, after)
        if after == start:
            break
    fraction, at = _fraction(text, at, end) if at - 2 == start else (0.0, at)
    at += _byte(text, at, end) == SPACE
    half = _byte(text, at, end) | LOWER
    if half in (A, P) and _byte(text, at + 1, end) | LOWER == M:
        is_whole &= 1 <= hour <= 12
        hour, at = hour % 12 + 12 * (half == P), at + 2
        at += _byte(text, at, end) == SPACE
    if not is_whole or minute > 59 or second > 60 or hour * 3600 + minute * 60 + second > 86_400:
        return np.nan
    wall = midnight + hour * HOUR + np.rint((minute * 60 + second + fraction) * SECOND)
    return from_wall_clock(zone, wall) if at == end else wall - _utc_offset(text, at, end)


@subroutine
def _of_text(text: Bytes, start: int, end: int, reading: Reading) -> tuple[float, int]:
    first, at = _digits(text, start, end, 18)
    size, mark, kind = at - start, _byte(text, at, end), DATED
    if size == 18 and at + 1 == end and ZERO <= mark < ZERO + 10:  # nanoseconds
        return _of_number(first * 10.0, reading)
    fraction, after = _fraction(text, at, end)
    if size and after == end and mark != COMMA:
        return _of_number(first + fraction, reading)
    if size == 8:
        year, month, day = first // 10_000, first // 100 % 100, first % 100
    elif size in (1, 2, 4) and mark in (DASH, SLASH, DOT):
        second, at = _digits(text, at + 1, end, 2)
        third, after = _digits(text, at + 1, end, 2 if size == 4 else 4)
        if size == 4 and at == end:
            third, after = 1, end
        elif _byte(text, at, end) != mark:
            return np.nan, UNREAD
        year, month, day = first, second, third
        if size < 4:
            is_short = after - at == 3
            if not is_short and after - at != 5:
                return np.nan, UNREAD
            if is_short and mark == DASH and reading.order == EITHER:  # it may as well begin with its year
                return np.nan, AMBIGUOUS
            year = third + (0 if not is_short else 2000 if third < 69 else 1900)
            kind = reading.order
            if kind == EITHER:
                kind = DAY_FIRST if first > 12 or mark == DOT else MONTH_FIRST if second > 12 else EITHER
            month, day = (first, second) if kind == MONTH_FIRST else (second, first)
            kind = AMBIGUOUS if kind == EITHER and first != second else kind
        at = after
    else:
        return np.nan, UNREAD
    if not is_date(year, month, day):
        return np.nan, UNREAD
    time = _with_clock(text, at, end, days_from_date(year, month, day) * DAY, reading.zone)
    return time, kind if time == time else UNREAD


@kernel
def find_cells(cells: Cells, part_of_key: Indices, found: Ints) -> None:
    """Write each event's cell for each part, by part. What an event lacks is left as it was."""
    for i in range(u64(len(cells.y))):
        for c in range(u64(cells.starts[i]), u64(cells.starts[i + u64(1)])):
            part = part_of_key[u32(max(cells.keys[c], ~cells.keys[c]))]
            if part >= 0:
                found[u32(part), i] = c


@kernel
def read_times(cells: Cells, found: Ints, reading: Reading, times: Floats, kinds: Bytes) -> None:
    """`found` has each event's cell, or a negative number."""
    last_start, last_size, time, kind = 0, -1, np.nan, MISSING
    for i in range(len(found)):
        c = found[i]
        if c < 0:
            time, kind, last_size = np.nan, MISSING, -1
        elif cells.keys[c] >= 0:
            (time, kind), last_size = _of_number(cells.values[c], reading), -1
        else:
            start, size = span_at(cells.values, c)
            # In a stream of many keys, most times are the one before.
            if size != last_size or not same_bytes(cells.text, start, cells.text, last_start, size):
                time, kind = _of_text(cells.text, start, start + size, reading)
            last_start, last_size = start, size
        times[i], kinds[i] = time, kind
