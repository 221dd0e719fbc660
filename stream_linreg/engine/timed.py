"""An event's steps under --time or --key. It is scored with its label, and learned a horizon later."""

import numpy as np

from stream_linreg import limits, linear
from stream_linreg.arrays import Floats
from stream_linreg.engine import steps
from stream_linreg.engine.parts import Parts, Work
from stream_linreg.features.kernels import bend
from stream_linreg.jit import inline
from stream_linreg.jit.vector import Vector, lane, splat, with_lane
from stream_linreg.jit.words import floats_at, likely, rarely, u64
from stream_linreg.join import kernels as join
from stream_linreg.join import memos
from stream_linreg.join.pages import read_row
from stream_linreg.learn import weights
from stream_linreg.loss import inverse_link, link
from stream_linreg.monitor import layout as scored
from stream_linreg.monitor import scoring
from stream_linreg.series import (
    blend,
    clock,
    events,
    fetching,
    history,
    keys,
    own,
    pending,
    population,
    queue,
    sampling,
    terms,
)
from stream_linreg.series import layout as at
from stream_linreg.series.layout import EVENT_FLOATS, NONE, Series
from stream_linreg.times.stamps import Stamps

NAIVE_KEPT = 1 - 1e-5  # of the errors that choose the naive forecast, at each event
WILD = 100.0  # spreads, past which one error would choose it for good


@inline
def _copy_event(source: Floats, destination: Floats) -> None:
    for j in range(EVENT_FLOATS):
        destination[j] = source[j]


@inline
def remember(series: Series, address: int) -> None:
    _copy_event(series.scratch.event_floats, floats_at(address, EVENT_FLOATS))


@inline
def recall(series: Series, address: int) -> None:
    """Make an event that has waited the one at hand. Its key may have gone since."""
    _copy_event(floats_at(address, EVENT_FLOATS), series.scratch.event_floats)
    series.scratch.found[0].slot = keys.find(series, series.scratch.event[0].hash)


@inline
def _memo_size(parts: Parts) -> int:
    return EVENT_FLOATS + memos.size(parts.levels, parts.note)


@inline
def has_room(parts: Parts, series: Series, stamps: Stamps, i: int, row: int, role: int) -> bool:
    need = queue.need(series.queue, parts.window, row, _memo_size(parts))
    if rarely(not pending.has_room(series) and len(series.pending) < limits.MAX_PENDING_TARGETS):
        need = at.PENDING_ROOM
    if not keys.has_room(series) and role != join.LABEL and keys.find(series, stamps.hashes[i]) == NONE:
        need = at.KEY_ROOM
    series.scratch.found[0].need = need
    return need == at.NO_NEED


@inline
def needs_step(series: Series) -> bool:
    if rarely(series.clock[0].gaps >= series.clock[0].next_look):
        series.scratch.found[0].need = at.STEP
        return True
    return False


@inline
def look_back(parts: Parts, series: Series, stamps: Stamps, i: int, row: int, counts: bool) -> None:
    """Unless it `counts`, the event leaves no trace."""
    fetching.for_event(series, stamps, i)
    until, found = events.begin(series, stamps, i), series.scratch.found[0]
    for_good, most = events.arrive(series, stamps, i) if counts else (-np.inf, events.ALL_PENDING)
    if likely(found.slot != NONE):
        history.catch_up(series, found.slot, until, for_good, most)
    events.fill_row(series, parts.tables, parts.window.dense[u64(row)])
    series.scratch.viewing[0].is_open = 0
    series.head[0].late += counts and found.basis in (at.OWN_PAST, at.TOO_LATE)


@inline
def predict(parts: Parts, series: Series, work: Work, i: int, row: int, mix: float) -> Vector:
    """Write event `i`'s forecast. Gives all the models', to be scored."""
    event, errors = series.scratch.event[0], series.head[0].naive_errors
    refit = lane(linear.evaluate(parts.scores.fixed, parts.window, row), scored.REFIT)
    unit = events.forecast(series, parts.window.dense[u64(row)], mix, refit, parts.scores.fixed, scored.REFIT)
    events.write(series, parts.link, work.out, work.withheld, i)

    predictions = splat(np.nan)
    if likely(not work.withheld[u64(i)]):
        naive = 0 if errors[0] <= min(errors[1], errors[2]) else 1 if errors[1] <= errors[2] else 2
        predictions = with_lane(predictions, scored.SERVED, work.out[0, u64(i)])
        predictions = with_lane(
            predictions, scored.LAST_Y, inverse_link(event.lanes[at.LAST_TARGET + naive], parts.link)
        )
    if likely(series.scratch.found[0].basis == at.ALL):
        predictions = with_lane(predictions, scored.SGD, inverse_link(event.lanes[at.SGD], parts.link))
        if refit == refit:
            predictions = with_lane(
                predictions, scored.REFIT, inverse_link(event.lanes[at.REFIT], parts.link)
            )
    forecast = with_lane(splat(np.nan), scored.SGD, link(lane(predictions, scored.SERVED), parts.link))
    forecast = with_lane(forecast, scored.SERVED_BY, float(scored.SGD))
    steps.say_more(parts, work, i, row, forecast, scored.SGD, unit, series.scratch.found[0].slot)
    return predictions


@inline
def score(parts: Parts, series: Series, y: float, goal: float, predictions: Vector) -> None:
    """Nothing that is scored here reaches any forecast."""
    event, slot, errors = series.scratch.event[0], series.scratch.found[0].slot, series.head[0].naive_errors
    event.goal = goal
    if rarely(scoring.score(parts.scores, y, predictions, False, parts.note[memos.WEIGHT])):
        scoring.close_span(parts.scores, 0)
    if likely(event.forecast == event.forecast):
        if slot != NONE and event.spread >= 0:
            keys.score(
                series.keys[u64(slot)], y, lane(predictions, scored.SERVED), lane(predictions, scored.LAST_Y)
            )
        if likely(abs(goal - event.forecast) < WILD * event.spread):
            scoring.watch_drift(parts.scores.head[0], abs(goal - event.forecast) / event.spread, 1.0)
            for k in range(len(errors)):
                errors[k] = errors[k] * NAIVE_KEPT + (goal - event.lanes[at.LAST_TARGET + k]) ** 2


@inline
def keep(parts: Parts, series: Series, row: int, given: Vector, learns: bool, is_held_out: bool) -> None:
    """Keep the target for its key's history, which even a frozen model needs, and its row for a lesson.

    In place of one that an alert holds out, the history gets its forecast, and so keeps up with the seasons.
    """
    head, event, slot = series.head[0], series.scratch.event[0], series.scratch.found[0].slot
    if likely(slot != NONE):
        goal = parts.case[0].stand_in if is_held_out else event.goal
        pending.add(series, series.keys[u64(slot)], event.time, goal, event.effect)
    head.taken += learns and not is_held_out
    if learns and likely(queue.admits(series.queue, head.taken)):
        now = series.clock[0]
        is_sure = event.time <= now.now or head.horizon == 0
        start = queue.put(series.queue, event.time, is_sure, parts.window, row, _memo_size(parts))
        fetching.after_memo(start)
        remember(series, start)
        memos.write(start + 8 * EVENT_FLOATS, given, splat(np.nan), parts.note, parts.levels)
    elif learns:
        head.thinned += 1


@inline
def has_lesson(series: Series) -> bool:
    return queue.earliest(series.queue) <= clock.ripe_until(series)


@inline
def learn(parts: Parts, series: Series, work: Work, row: int) -> None:
    """Take the earliest lesson."""
    head, event, found, dense = (
        series.head[0],
        series.scratch.event[0],
        series.scratch.found[0],
        parts.window.dense[u64(row)],
    )
    start, size = read_row(queue.take(series.queue, head.horizon > 0), parts.window, row)
    fetching.after_memo(start)
    fetching.for_lesson(series)
    recall(series, start)
    given, _ = memos.read(start + 8 * EVENT_FLOATS, size - EVENT_FLOATS, parts.note, parts.levels)
    sampling.pass_time(series, event.time - series.clock[0].taught_until)
    series.clock[0].taught_until = max(series.clock[0].taught_until, event.time)

    steps.learn_error(parts, work, row, found.slot)
    if rarely(parts.note[memos.HELD_OUT] != 0):
        return
    own.gather(series, dense)
    unit, goal = 0.0, (event.goal - event.offset) / event.scale
    if likely(found.slot != NONE and event.spread > 0):
        unit = own.unit_of(series.keys[u64(found.slot)], event)
        share = weights.relative(parts.model, parts.note[memos.WEIGHT])
        blend.learn(series, unit, queue.size(series.queue), share)
        own.learn(series, found.slot, dense, share)
    teaches = event.scale > 0
    if head.is_keyed:
        population.learn(series.population[0], event.goal, event.offset, event.spread)
        teaches = abs(goal) <= terms.FARTHEST and sampling.takes(
            series, unit / event.scale, parts.levels.head[0].held
        )
    if teaches:
        own.hide_foreign(series, dense, True)
        bend(parts.tables, dense)
        experts, mix, _ = steps.ask_sgd(parts, row)
        steps.learn(parts, row, goal, experts, mix, given)
