"""The stream's clock, which says when a target's horizon has passed for every event that is yet to come.

It follows the events' times, but a leap needs the votes of the events after it, so wild times cannot move
it. Lessons lag it by the lateness that events have shown. An event that is later still is not predicted by
anything that has had lessons, so a wrong guess here costs accuracy and never leaks.
"""

import numpy as np

from stream_linreg.jit import inline
from stream_linreg.jit.vector import Record
from stream_linreg.jit.words import likely, rarely
from stream_linreg.series.layout import OF_KEY, OF_STREAM, Series
from stream_linreg.times.parsing import PLAIN

NEAR = 2.0  # steps that time may advance unquestioned
FEWEST_VOTES, MOST_VOTES = 8, 1024  # for a leap: one for each of its steps, within these
FAR_STEPS, FAR_HORIZONS = 1000.0, 16.0  # an event further behind than both is wild, and nothing waits for it
MARGIN = 1.5  # on the greatest lateness, which the next may pass
QUIET_EVENTS = 65_536  # without such lateness, after which the wait for it halves


@inline
def far(series: Series) -> float:
    return float(max(FAR_STEPS * series.clock[0].step, FAR_HORIZONS * series.head[0].horizon))


@inline
def _note(series: Series, lateness: Record, behind: float, once_is_enough: bool) -> None:
    head, now = series.head[0], series.clock[0].now
    if rarely(0 < behind <= far(series)):
        if behind * (2 * MARGIN) > lateness.slack:
            lateness.seen_in, lateness.seen_at = head.events, now
        lateness.slack = max(
            lateness.slack, MARGIN * (behind if once_is_enough else min(behind, lateness.greatest))
        )
        lateness.greatest = max(lateness.greatest, behind)
    elif rarely(
        0 < 2 * lateness.greatest < now - lateness.seen_at and head.events > lateness.seen_in + QUIET_EVENTS
    ):
        lateness.seen_in, lateness.seen_at = head.events, now
        kept = 0.5 if lateness.greatest > series.clock[0].step else 0.0
        lateness.slack, lateness.greatest = lateness.slack * kept, lateness.greatest * kept


@inline
def tick(series: Series, time: float, kind: int) -> None:
    clock, horizon = series.clock[0], series.head[0].horizon
    clock.plain_votes = min(
        max(clock.plain_votes + (1 if kind == PLAIN else -1), -FEWEST_VOTES), FEWEST_VOTES
    )
    if time < clock.era - far(series) and clock.step > 0:
        # The stream was never there, or has left it by a long leap. If it stays, that time was the wild one.
        clock.votes -= 1
        if clock.votes <= -MOST_VOTES:
            clock.now, clock.era, clock.votes = time, time, 0
            clock.taught_until = min(clock.taught_until, time - horizon)
    elif likely(time <= clock.now + NEAR * clock.step):
        # While a leap is gaining votes, the events that make it are what this one is behind.
        leader = clock.previous if clock.votes > 1 and clock.previous > clock.now else clock.now
        _note(
            series, series.lateness[OF_STREAM], leader - time if time >= clock.era - horizon else 0.0, False
        )
        clock.now, clock.votes = max(clock.now, time), clock.votes - np.sign(clock.votes)
    else:
        clock.leap = min(clock.leap, time - clock.now) if clock.votes > 0 else time - clock.now
        clock.votes, leap = clock.votes + 1, min(time, clock.previous) - clock.now
        steps = clock.leap / clock.step if clock.step > 0 and clock.now > -np.inf else 0.0
        if clock.votes >= min(max(steps, FEWEST_VOTES), MOST_VOTES) and leap > 0:
            clock.now, clock.votes = min(time, clock.previous), 0
            if clock.leap > far(series) and (steps > 0 or clock.era == -np.inf):
                clock.era = clock.now
    clock.previous = time


@inline
def ripe_until(series: Series) -> float:
    """The latest time of a target that may be a lesson now."""
    clock, horizon = series.clock[0], series.head[0].horizon
    settled = clock.now - series.lateness[OF_STREAM].slack - horizon
    return float(max(settled, clock.taught_until)) if horizon > 0 else np.inf


@inline
def tick_key(series: Series, key: Record, time: float) -> bool:
    """True if the key's history is from a wild time that its clock has come back from."""
    clock, gap, is_wild = series.clock[0], time - key.previous, False
    if 0 < gap < np.inf:
        series.gaps[clock.gaps & len(series.gaps) - 1] = gap
        clock.gaps += 1
    clock.repeats += gap == 0
    if rarely(time <= clock.now + far(series) < key.newest):
        key.newest, is_wild = time, key.known_until > clock.now + far(series)
    _note(series, series.lateness[OF_KEY], key.newest - time, True)
    is_near = time <= max(key.newest, clock.now) + NEAR * clock.step
    key.newest, key.previous = max(key.newest, time if is_near else min(time, key.previous)), time
    return is_wild


@inline
def settled_until(series: Series, key: Record) -> float:
    """The latest time of a target that may enter this key's history for good."""
    return float(key.newest - series.lateness[OF_KEY].slack - series.head[0].horizon)
