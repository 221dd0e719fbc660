"""The stream's step, and the seasons that follow from it."""

import numpy as np

from stream_linreg import limits
from stream_linreg.arrays import Floats
from stream_linreg.jit.vector import Records
from stream_linreg.series.layout import SEASON
from stream_linreg.settings.spans import YEAR, write_span
from stream_linreg.times.calendar import DAY, HOUR, SECOND

MINUTE, WEEK, MONTH = 60 * SECOND, 7 * DAY, 30.436875 * DAY
_ROUND = (
    *(count * SECOND for count in (1, 2, 5, 10, 15, 30)),
    *(count * MINUTE for count in (1, 2, 5, 10, 15, 30)),
    *(count * HOUR for count in (1, 2, 3, 4, 6, 8, 12)),
    *(DAY, WEEK, 2 * WEEK),
    *(count * MONTH for count in (1, 2, 3, 4, 6, 12)),
)
MOST_MISPLACED = 16  # steps
JITTER = 0.1  # of a step, which also covers February and a day of 23 hours
REGULAR_SHARE = 0.6  # of a key's events that come one step after its last; business days have 0.8


def find_step(gaps: Floats, repeats: float, is_plain: bool) -> tuple[float, bool]:
    """The step, and whether events keep to it. `repeats` is the events at a repeated time for each gap.

    It is the lower quartile, since missing and misplaced events both make gaps longer; or a shorter gap that
    nearly all the others are multiples of.
    """
    step = float(np.sort(gaps)[len(gaps) // 4])
    shorter = gaps[(gaps < step) & (gaps >= step / MOST_MISPLACED)]
    if len(shorter) > 1 and np.mean(gaps % shorter.min() == 0) >= 1 - JITTER:
        step = float(shorter.min())
    nearest = min(_ROUND, key=lambda round_step: abs(np.log(round_step / step)))
    if not is_plain and abs(step / nearest - 1) <= JITTER:
        step = nearest
    return step, bool(np.mean(np.abs(gaps / step - 1) <= JITTER) >= REGULAR_SHARE * (1 + repeats))


def months_in(step: float) -> int:
    """0 unless the step is whole months."""
    return round(step / MONTH) if step in _ROUND and step >= MONTH else 0


def _usual_periods(step: float) -> list[float]:
    return [
        period for period, finest in ((DAY, 0), (WEEK, 0), (YEAR * SECOND, DAY)) if finest <= step < period
    ]


def plan_seasons(periods: list[float] | None, step: float, is_regular: bool, is_plain: bool) -> Records:
    """`periods` are in seconds. A season that is no longer than the step has nothing to show."""
    chosen = (
        [period * SECOND for period in periods]
        if periods is not None
        else []
        if is_plain
        else _usual_periods(step)
    )
    seasons, row = [], 0
    for period in chosen:
        months, is_year = (
            0 if is_plain else months_in(step),
            not is_plain and 364 * DAY <= period <= 366 * DAY,
        )
        length = 52 * WEEK if is_year and not months else period  # so that weekdays stay in line
        width = max(step, length / limits.MAX_SEASON_SLOTS)
        if not is_plain and not (is_regular and width == step):
            # Events at random times need wide slots, for each visit to hold some.
            width = max(width, min(HOUR, length / 24) * (not is_regular))
            width = next((each for each in _ROUND if each >= width and length % each == 0), width)
        if is_year and periods is None:  # a day's slot would have one noisy target a year
            width = max(width, WEEK)
        if (slots := round(length / width)) >= 2:
            seasons.append((period, length / slots, months, slots, row))
            row += 1 + slots
    return np.array(seasons, SEASON)


def write_step(step: float, is_plain: bool) -> str:
    if is_plain:
        return f"{step / SECOND:.12g}"
    return f"{months} month{'s' * (months > 1)}" if (months := months_in(step)) else write_span(step / SECOND)
