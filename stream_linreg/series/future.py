"""The times that follow each key's last."""

import numpy as np

from stream_linreg.arrays import Floats, Ints
from stream_linreg.errors import StreamLinregError
from stream_linreg.jit import Kernel
from stream_linreg.series.clock import FAR_STEPS
from stream_linreg.series.seasons import find_step, months_in
from stream_linreg.series.store import Forecaster
from stream_linreg.times.calendar import DAY, Zone, days_from_date, from_wall_clock, month_of, offset_at


def _step_on(zone: Zone, origins: Floats, step: float, months: int, by_wall: bool, out: Floats) -> None:
    """Days and months keep the time on the wall clock, and a month's last day stays the last."""
    for i in range(len(origins)):
        wall = origins[i] + offset_at(zone, origins[i])
        month = month_of(wall)
        within = wall - days_from_date(1970 + month // 12, month % 12 + 1, 1) * DAY
        is_last_day = month_of(wall + DAY) > month
        for k in range(out.shape[1]):
            later = wall + (k + 1) * step
            if months:
                then = month + (k + 1) * months
                start = days_from_date(1970 + then // 12, then % 12 + 1, 1) * DAY
                last_day = (
                    days_from_date(1970 + (then + 1) // 12, (then + 1) % 12 + 1, 1) * DAY - DAY + within % DAY
                )
                later = last_day if is_last_day else min(start + within, last_day)
            out[i, k] = from_wall_clock(zone, later) if by_wall else origins[i] + (k + 1) * step


_steps = Kernel(_step_on, callee_folders=("times",))


def step_of(forecaster: Forecaster) -> tuple[float, bool]:
    """The step, from however few gaps; and whether it is plain."""
    clock = forecaster.clock
    if not forecaster.settings.time:
        raise StreamLinregError("the model has no --time, so it has no future steps: pass rows to `predict`")
    if not clock["gaps"]:
        raise StreamLinregError("no key has had two times yet, so the step is not known")
    is_plain = forecaster.is_plain or bool(clock["plain_votes"] > 0)
    return float(clock["step"]) or find_step(forecaster.arrays.gaps[: clock["gaps"]], 0, is_plain)[
        0
    ], is_plain


def future_times(forecaster: Forecaster, slots: Ints, steps: int) -> Floats:
    """A row for each key. A last time that no event has yet confirmed counts, unless it is wild."""
    (step, is_plain), keys = step_of(forecaster), forecaster.arrays.keys[slots]
    leap = keys["previous"] - keys["newest"]
    origins = np.where(
        (leap > 0) & ((leap < FAR_STEPS * step) | (leap == np.inf)), keys["previous"], keys["newest"]
    )
    months, out = 0 if is_plain else months_in(step), np.empty((len(slots), steps))
    _steps(
        forecaster.arrays.zone, origins, step, months, not is_plain and bool(months or step % DAY == 0), out
    )
    return out
