"""An event's way through its key's history, for a stream and for a saved model alike."""

from typing import Any

import numpy as np

from stream_linreg.arrays import TOO_LATE, UNTRAINED, Bytes, Floats
from stream_linreg.features.kernels import bend
from stream_linreg.features.tables import Tables
from stream_linreg.jit import inline
from stream_linreg.jit.words import likely, rarely, u32, u64
from stream_linreg.linear import Models
from stream_linreg.loss import inverse_link
from stream_linreg.series import blend, clock, history, keys, own, terms
from stream_linreg.series import layout as at
from stream_linreg.series.layout import NONE, Series
from stream_linreg.times.stamps import Stamps

ALL_PENDING = 1 << 62
MOST_VIEWED = 256  # pending targets, so that a stream that is far out of order costs a bounded time an event


@inline
def begin(series: Series, stamps: Stamps, i: int) -> float:
    """Make event `i` the one at hand. Gives the latest time of a target that it may know."""
    head, event = series.head[0], series.scratch.event[0]
    event.hash, event.time = stamps.hashes[u64(i)], stamps.times[u64(i)] if head.is_timed else head.events
    series.scratch.found[0].slot = keys.find(series, event.hash)
    return float(event.time - head.horizon) if head.horizon > 0 else np.inf


@inline
def arrive(series: Series, stamps: Stamps, i: int) -> tuple[float, int]:
    """Note the event at hand in its key and the clock. Gives `for_good` and `most` for `catch_up`."""
    head, event, found = series.head[0], series.scratch.event[0], series.scratch.found[0]
    if rarely(found.slot == NONE):
        found.slot = keys.add(series, event.hash, stamps.names, i)
    key = series.keys[u64(found.slot)]
    key.seen_in = head.events = head.events + 1
    if head.is_timed:
        clock.tick(series, event.time, stamps.kinds[u64(i)])
        if rarely(clock.tick_key(series, key, event.time) and head.horizon > 0):
            history.start_again(key)
            key.known_until = -np.inf
    most = MOST_VIEWED if series.lateness[at.OF_KEY].slack > 0 else ALL_PENDING
    return clock.settled_until(series, key) if head.horizon > 0 else np.inf, most


@inline
def fill_row(series: Series, tables: Tables, dense: Floats) -> None:
    """Make the event's row ready for the shared models, now that its key's history has caught up."""
    found = series.scratch.found[0]
    found.basis, found.teaches = terms.describe(series, found.slot, dense)
    own.gather(series, dense)
    found.hides = own.hide_foreign(series, dense, False)
    if rarely(found.hides):
        bend(tables, dense)


@inline
def _effect(series: Series, dense: Floats, refit: float, fixed: Models, which: int) -> float:
    """What the event's features add to its target, by the refit in lane `which` and its key's slopes."""
    event, found = series.scratch.event[0], series.scratch.found[0]
    if not (len(series.term_places) and refit == refit):
        return 0.0
    shared = refit - fixed.base[which]
    for place in series.term_places:
        column = u32(fixed.dense[u32(place)])
        shared -= fixed.coef[column, which] * (dense[u32(place)] - fixed.fill[column, which])
    effect = shared * event.scale + own.effect(series, found.slot)
    return float(min(max(effect, -found.peak), found.peak))


@inline
def forecast(series: Series, dense: Floats, sgd: float, refit: float, fixed: Models, which: int) -> float:
    """Forecast the event at hand. Gives the usual size of its error, which is 0 if that is not known."""
    event, found = series.scratch.event[0], series.scratch.found[0]
    blend.forecast(series, found.slot, found.basis, dense, sgd, refit)
    event.effect = (
        _effect(series, dense, refit, fixed, which) if found.basis == at.ALL and event.spread > 0 else 0.0
    )
    if rarely(found.hides):
        own.put_back(series, dense)
    unit = (
        own.unit_of(series.keys[u64(found.slot)], event)
        if event.spread > 0
        else event.scale * series.head[0].is_keyed
    )
    event.scale *= found.teaches
    return float(unit) if found.basis == at.ALL else 0.0


@inline
def write(series: Series, half_width: float, log_target: Any, out: Floats, withheld: Bytes, i: int) -> None:
    """Write the forecast as column `i` of `out`, whose other rows are the interval's ends."""
    value = series.scratch.event[0].forecast
    out[0, u64(i)] = inverse_link(value, log_target) if likely(value == value) else 0.0
    if rarely(value != value):
        withheld[i] = TOO_LATE if series.scratch.found[0].basis == at.TOO_LATE else UNTRAINED
    if len(out) > 1:
        out[1, i], out[2, i] = (
            inverse_link(value - half_width, log_target),
            inverse_link(value + half_width, log_target),
        )
