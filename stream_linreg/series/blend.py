"""The forecast: a blend of the shared models, the key's own, and its plain lags.

The weights are not negative and sum to 1. They are halfway between those of least recent squared error and
the long-run mean of those, since one odd spell would otherwise set them for the next. Each key's errors
count in units of its own usual error, so that one bad feed cannot choose the weights for all.
"""

import numpy as np

from stream_linreg.arrays import Floats
from stream_linreg.jit import inline, subroutine
from stream_linreg.jit.vector import LANES, Record, absolute, lane, least, load, multiply_add, store, total
from stream_linreg.jit.words import likely, rarely, u64
from stream_linreg.loss import track_scale
from stream_linreg.series import layout as at
from stream_linreg.series import own
from stream_linreg.series.layout import NONE, Series
from stream_linreg.series.population import toward_median

REWEIGH_EVERY, ROUNDS = 32, 8  # lessons, and steps toward the best weights each time
MEMORY, HORIZONS = 1000, 10  # lessons remembered, and at least this many horizons' worth
FIRST_LESSONS, YOUTH = 256, 2  # that each bring new weights; and the lessons so far over those remembered
SETTLED = 10  # times that memory, for the mean of the weights
REACH, YOUNG_REACH = (
    2.0,
    5.0,
)  # peaks from its level that a shared model may put a key, or scales if that is more
RIDGE = 10.0  # lessons' worth of pull toward equal weights
CLIP = 30.0  # usual errors of the blend, past which a lesson counts as if its errors were no larger
STRAY = 2.0  # usual errors by which a shared model may differ from the middle of it, the other and the lag
LARGE = 5.0  # the most that a key's errors count more, or less, for being larger or smaller than most keys'


@inline
def _middle(a: float, b: float, c: float) -> float:
    return max(min(a, b), min(max(a, b), c))


@inline
def forecast(series: Series, slot: int, basis: int, dense: Floats, sgd: float, refit: float) -> None:
    """Forecast the event at hand, from the shared models' predictions for its row. `refit` may be NaN."""
    head, event, state = series.head[0], series.scratch.event[0], series.blend[0]
    lanes, refit = event.lanes, refit if refit == refit else sgd
    sgd, refit = event.offset + event.scale * sgd, event.offset + event.scale * refit
    is_known = slot != NONE and event.spread > 0
    if likely(head.is_centred and (head.is_keyed or is_known)):  # one wild number must not carry both away
        reach = max(
            REACH * series.scratch.found[0].peak,
            YOUNG_REACH * (event.scale if head.is_keyed else event.spread),
        )
        reach += abs(lanes[at.LONG_LAG] - event.offset)
        sgd = _middle(event.offset - reach, sgd, event.offset + reach)
        refit = _middle(event.offset - reach, refit, event.offset + reach)
    if likely(is_known):
        middle, reach = (
            _middle(sgd, refit, lanes[at.SHORT_LAG]),
            STRAY * own.unit_of(series.keys[u64(slot)], event),
        )
        refit = _middle(middle - reach, refit, middle + reach)
        sgd = _middle(middle - reach, sgd, middle + reach) if head.is_centred else sgd
    lanes[at.SGD], lanes[at.REFIT] = sgd, refit
    event.shared = lanes[at.OWN_CAUTIOUS] = lanes[at.OWN_BOLD] = sgd + (refit - sgd) * state.refit_share
    event.forecast = event.shared
    if likely(is_known):
        own.predict(series, slot, dense)
        summed = 0.0
        for j in range(LANES):
            summed += (lanes[j] - event.offset) * state.weights[j]
        event.forecast = event.offset + summed
    if rarely(basis != at.ALL):
        event.forecast = lanes[at.LONG_LAG] if basis == at.OWN_PAST else np.nan


@inline
def learn(series: Series, unit: float, waiting: int) -> None:
    """Learn the event at hand. `unit` is its key's usual error, and `waiting` the lessons in a horizon."""
    event, state = series.scratch.event[0], series.blend[0]
    errors = event.goal - load(event.lanes)
    if likely(series.head[0].is_keyed):
        # Large keys make most of the error that users see, so they count for more.
        state.usual_size = toward_median(state.usual_size, unit)
        errors *= (
            min(1.0 / state.usual_size, LARGE / unit)
            if unit > state.usual_size / LARGE
            else 1.0 / (LARGE * unit)
        )
    state.error_size = track_scale(state.error_size, abs(total(errors * load(state.weights))))
    largest = -least(0.0 - absolute(errors))
    if not 0 < largest < 1e150 or least(absolute(errors)) > CLIP * state.error_size:  # all miss a wild target
        return
    if rarely(largest > CLIP * state.error_size):
        errors *= CLIP * state.error_size / largest
    for j in range(LANES):
        store(state.products[j], multiply_add(errors, lane(errors, j), load(state.products[j])))
    state.events, state.lessons = state.events + 1, state.lessons + 1
    every = 1 if state.lessons < FIRST_LESSONS else REWEIGH_EVERY
    if rarely(state.lessons % every == 0):
        # A young model's memory is shorter, since its first errors were made with next to no history.
        memory = max(MEMORY, HORIZONS * waiting)
        _reweigh(
            state,
            every / min(memory, 2 + state.lessons / YOUTH),
            every / min(memory * SETTLED, 1 + state.lessons / 2),
        )


@inline
def _product(state: Record, a: int, b: int) -> float:
    return float(state.products[a, b] * (1.0 + (a == b) * RIDGE / state.events))


@inline
def _curvature(state: Record, a: int, b: int) -> float:
    return _product(state, a, a) + _product(state, b, b) - 2 * _product(state, a, b)


@subroutine
def _reweigh(state: Record, forgotten: float, pace: float) -> None:
    """Pairwise Frank–Wolfe: each round moves weight from the worst forecast in use to the best."""
    for _ in range(ROUNDS):
        best = worst = 0
        lowest, highest = np.inf, -np.inf
        for j in range(LANES):
            slope = total(load(state.products[j]) * load(state.recent))
            slope += state.products[j, j] * state.recent[j] * (RIDGE / state.events)
            best, lowest = (j, slope) if slope < lowest else (best, lowest)
            worst, highest = (j, slope) if slope > highest and state.recent[j] > 0 else (worst, highest)
        if best == worst or not _curvature(state, best, worst) > 0:
            break
        moved = min((highest - lowest) / _curvature(state, best, worst), state.recent[worst])
        state.recent[best] += moved
        state.recent[worst] -= moved
    if _curvature(state, at.REFIT, at.SGD) > 0:
        gain = _product(state, at.SGD, at.SGD) - state.products[at.REFIT, at.SGD]
        state.refit_share = _middle(0.0, gain / _curvature(state, at.REFIT, at.SGD), 1.0)
    for j in range(LANES):
        store(state.products[j], load(state.products[j]) * (1.0 - forgotten))
    state.events *= 1.0 - forgotten
    store(state.settled, load(state.settled) + (load(state.recent) - load(state.settled)) * pace)
    store(state.weights, (load(state.recent) + load(state.settled)) * 0.5)
