"""Days, months and time zones."""

import datetime
import math
from functools import cache
from typing import NamedTuple

import numpy as np

from stream_linreg.arrays import Floats
from stream_linreg.errors import SettingsError
from stream_linreg.jit import inline, subroutine

SECOND = 1e6  # which is also one plain step
HOUR, DAY = 3600 * SECOND, 86_400 * SECOND

_FIRST_YEAR, _LAST_YEAR = 1900, 2100  # outside them a zone keeps its nearest offset
_PROBE_SECONDS = 7 * 86_400  # no zone has changed its offset, and back, in less


class Zone(NamedTuple):
    changes: Floats  # when each offset but the first begins
    offsets: Floats


def zone_info(name: str) -> datetime.tzinfo:
    if name == "UTC":
        return datetime.UTC
    import zoneinfo

    try:
        return zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        raise SettingsError(f"--timezone takes an IANA name such as Europe/Paris, not {name!r}") from None


@cache
def zone_named(name: str) -> Zone:
    """zoneinfo does not list a zone's changes, so they are found by bisection."""
    info = zone_info(name)

    def offset(second: int) -> float:
        return (
            datetime.datetime.fromtimestamp(second, info).utcoffset() or datetime.timedelta()
        ).total_seconds()

    first, last = (
        int(datetime.datetime(y, 1, 1, tzinfo=info).timestamp()) for y in (_FIRST_YEAR, _LAST_YEAR)
    )
    changes, offsets = [], [offset(first)]
    for high in range(first, first if info is datetime.UTC else last, _PROBE_SECONDS):
        if offset(high) != offsets[-1]:
            low = high - _PROBE_SECONDS
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (middle, high) if offset(middle) == offsets[-1] else (low, middle)
            changes.append(high)
            offsets.append(offset(high))
    return Zone(np.array(changes) * SECOND, np.array(offsets) * SECOND)


@inline
def offset_at(zone: Zone, time: float) -> float:
    low, high = 0, len(zone.changes)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if zone.changes[middle] <= time else (low, middle)
    return float(zone.offsets[low])


@inline
def from_wall_clock(zone: Zone, wall: float) -> float:
    """As zoneinfo has it: a repeated hour is the first of the two, and a skipped one keeps the old offset."""
    before, after = offset_at(zone, wall - DAY), offset_at(zone, wall + DAY)
    is_after = offset_at(zone, wall - before) != before and offset_at(zone, wall - after) == after
    return wall - (after if is_after else before)


@inline
def days_from_date(year: int, month: int, day: int) -> int:
    """Since 1970. Years are counted from March, so that the leap day comes last."""
    year -= month < 3
    days = 365 * year + year // 4 - year // 100 + year // 400
    return days + (153 * ((month + 9) % 12) + 2) // 5 + day - 719_469


@inline
def is_date(year: int, month: int, day: int) -> bool:
    following = days_from_date(year + month // 12, month % 12 + 1, 1)
    return year >= 1 and 1 <= month <= 12 and day >= 1 and days_from_date(year, month, day) < following


@subroutine
def month_of(wall: float) -> int:
    """Months since January 1970."""
    days = math.floor(wall / DAY)
    month = math.floor(days / 30.436875) + 1  # the mean month, from which no month's start is far
    while days_from_date(1970 + month // 12, month % 12 + 1, 1) > days:
        month -= 1
    return month
