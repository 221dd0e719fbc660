"""A key's own model: two Kalman filters, one cautious and one bold, on what the shared models leave.

Their inputs are 1, the shared forecast less the offset, six terms of the history less that forecast, and each
number less its mean in this key. Only variances are kept, in units of the noise and of each input's own
variance. With S = 1 + Σ v·x², a step is w += v·x·e / S and v ×= 1 − v·x² / S.
"""

import numpy as np

from stream_linreg.arrays import Floats
from stream_linreg.jit import inline
from stream_linreg.jit.vector import (
    LANES,
    Record,
    Vector,
    absolute,
    any_less,
    load_at,
    load_singles,
    maximum,
    minimum,
    multiply_add,
    root,
    splat,
    store_at,
    store_singles,
    total,
    where_less,
    with_lane,
)
from stream_linreg.jit.words import i64, rarely, u32, u64
from stream_linreg.series import layout as at
from stream_linreg.series.layout import Series

# Prior variances of the weights, for each filter.
HISTORY_PRIORS, NUMBER_PRIORS = (0.006, 0.06), (0.003, 0.1)
DRIFT = 0.003  # of its prior, which a variance regains at each lesson
CLIP = 5.0  # usual sizes at which an input or an error is cut off
WILD = 30.0  # deviations at which a number is cut off for its own mean and deviation
NUMBER_MEMORY = 400  # lessons, as for the slow mean of the target, so that the two are of the same events
JUMP = 1.2  # of a deviation at one event, which steady numbers make only at first
ROUNDING = 1e-6  # of a mean that is kept in 32 bits; a number that is this near it has not moved
MOST_OVERLAP = 100.0
LOOSEST = 10.0  # times its prior, that a variance reaches while its input stays 0
LARGEST = 1e37  # that a 32-bit float holds with room to spare
FOREIGN = 1000.0  # a number's size over the usual one of all keys, at which the shared models go without it
# The terms that are inputs, counted from the last for the longest season.
INPUT_TERMS = (0, 3, 4, 5, -6, -5)


@inline
def _clipped(values: Vector, bound: Vector) -> Vector:
    return minimum(maximum(values, 0.0 - bound), bound)


@inline
def gather(series: Series, dense: Floats) -> None:
    places = series.number_places
    for j in range(0, len(places), LANES):  # whole vectors, since loading one waits long for single stores
        numbers = splat(np.nan)
        for k in range(LANES):
            if j + k < len(places):
                numbers = with_lane(numbers, k, dense[u32(places[u64(j + k)])])
        store_at(series.scratch.numbers, j, numbers)


@inline
def put_back(series: Series, dense: Floats) -> None:
    for k in range(u64(len(series.number_places))):
        dense[u32(series.number_places[k])] = series.scratch.numbers[k]


@inline
def hide_foreign(series: Series, dense: Floats, learns: bool) -> bool:
    """Make missing the gathered numbers that are far larger than most keys' are. True if there were any."""
    numbers, any_hidden = series.scratch.numbers, False
    for j in range(0, len(series.number_places) * series.head[0].is_keyed, LANES):
        sizes, usual = absolute(load_at(numbers, j)), load_at(series.usual_sizes, j)
        if rarely(any_less(where_less(0.0, usual, usual * FOREIGN, np.inf), sizes)):
            for k in range(j, min(j + LANES, len(series.number_places))):
                if abs(numbers[k]) > FOREIGN * series.usual_sizes[k] > 0:
                    dense[series.number_places[k]], any_hidden = np.nan, True
        if learns:  # a running median of the sizes that are not 0
            moved = where_less(0.0, usual, usual * where_less(usual, sizes, 17 / 16, 16 / 17), sizes)
            store_at(series.usual_sizes, j, where_less(0.0, sizes, moved, usual))
    return any_hidden


@inline
def _is_current(key: Record, event: Record) -> bool:
    """False before its first lesson, or if its history has started again since its last."""
    return bool(key.error_size > 0 and key.taught_generation == event.generation)


@inline
def unit_of(key: Record, event: Record) -> float:
    """The usual size of the shared models' error."""
    return float(key.error_size if _is_current(key, event) else event.spread)


@inline
def _follow_numbers(series: Series, slot: int) -> None:
    rate = 1.0 / min(series.keys[slot].lessons, NUMBER_MEMORY)
    for group in range(series.numbers.shape[1]):
        numbers, x = series.numbers[u64(slot), u64(group)], load_at(series.scratch.numbers, group * LANES)
        mean, deviation = load_singles(numbers.mean), load_singles(numbers.deviation)
        mean = where_less(-np.inf, mean, mean, where_less(absolute(x), LARGEST, x, np.nan))
        shift = _clipped(x - mean, where_less(0.0, deviation, deviation * WILD, LARGEST))
        step = where_less(absolute(mean) * ROUNDING, absolute(x - mean), rate, 0.0)  # 0 for a missing number
        wider = root((1.0 - step) * multiply_add(shift * shift, step, deviation * deviation))
        store_singles(numbers.mean, multiply_add(shift, step, mean))
        store_singles(numbers.deviation, wider)
        # A slope that was learned on small movements is largely noise, which wider ones would magnify.
        kept = where_less(deviation * JUMP, wider, deviation / wider, 1.0)
        steepest = where_less(0.0, wider, CLIP * series.keys[u64(slot)].error_size / wider, 0.0)
        state = series.weights[u64(slot), u64(1 + group)]
        for which in range(at.FILTERS):
            store_singles(state.weights[which], _clipped(load_singles(state.weights[which]) * kept, steepest))
            store_singles(state.known[which], load_singles(state.known[which]) * kept)


@inline
def _lay_out(series: Series, slot: int, dense: Floats, unit: float, learns: bool) -> None:
    event, inputs, scaled = series.scratch.event[0], series.scratch.inputs, series.scratch.scaled
    places, above = series.term_places, event.shared - event.offset
    values = with_lane(splat(0.0), 1, above * series.head[0].is_centred)
    for k in range(len(INPUT_TERMS)):
        has_term = len(places) > at.BASE_TERMS + at.SEASON_TERMS * (k // 2 - 1) if k > 1 else len(places) > 0
        if has_term:
            values = with_lane(values, 2 + k, dense[u32(places[INPUT_TERMS[k]])] * event.scale - above)
    values = where_less(absolute(values), np.inf, _clipped(values, splat(CLIP * unit)), 0.0)
    store_at(inputs, 0, with_lane(values, 0, 1.0))
    store_at(
        scaled, 0, with_lane(values * (1.0 / (unit * unit) if unit > 1e-150 and learns else 0.0), 0, 1.0)
    )
    for group in range(series.numbers.shape[1]):
        numbers, j = series.numbers[u64(slot), u64(group)], group * LANES
        shift, deviation = (
            load_at(series.scratch.numbers, j) - load_singles(numbers.mean),
            load_singles(numbers.deviation),
        )
        values = where_less(absolute(shift), np.inf, _clipped(shift, deviation * CLIP), 0.0)
        store_at(inputs, j + LANES, values)
        if learns:
            store_at(scaled, j + LANES, where_less(0.0, deviation, values / (deviation * deviation), 0.0))


@inline
def _correction(series: Series, slot: int, which: int, first_group: int) -> float:
    summed = splat(0.0)
    for group in range(first_group, series.weights.shape[1]):
        weights = load_singles(series.weights[u64(slot), u64(group)].weights[which])
        summed = multiply_add(weights, load_at(series.scratch.inputs, group * LANES), summed)
    return float(total(summed))


@inline
def predict(series: Series, slot: int, dense: Floats) -> None:
    """Write the filters' forecasts for the event at hand, whose numbers are gathered."""
    event = series.scratch.event[0]
    _lay_out(series, slot, dense, unit_of(series.keys[u64(slot)], event), False)
    for which in range(at.FILTERS):
        event.lanes[at.OWN_CAUTIOUS + which] = event.shared + (
            _correction(series, slot, which, 0) if _is_current(series.keys[u64(slot)], event) else 0.0
        )


@inline
def effect(series: Series, slot: int) -> float:
    """What the key's own slopes have just added to the blend."""
    summed = 0.0
    for which in range(at.FILTERS * _is_current(series.keys[u64(slot)], series.scratch.event[0])):
        summed += series.blend[0].weights[at.OWN_CAUTIOUS + which] * _correction(series, slot, which, 1)
    return summed


@inline
def _filter(series: Series, slot: int, which: int, error: float, share: float) -> None:
    scratch, squares = series.scratch, splat(0.0)
    for group in range(series.weights.shape[1]):
        prior = (NUMBER_PRIORS[which] if group else HISTORY_PRIORS[which]) * share
        variance = (1.0 - load_singles(series.weights[u64(slot), u64(group)].known[which])) * prior
        j = group * LANES
        squares = multiply_add(variance * load_at(scratch.inputs, j), load_at(scratch.scaled, j), squares)
    per_total = 1.0 / (1.0 + total(squares))
    for group in range(series.weights.shape[1]):
        prior, j = (NUMBER_PRIORS[which] if group else HISTORY_PRIORS[which]) * share, group * LANES
        state = series.weights[u64(slot), u64(group)]
        left = 1.0 - load_singles(state.known[which])  # the variance over the prior, so that 0s are a new key
        gain = left * (prior * per_total) * load_at(scratch.scaled, j)
        weights = multiply_add(gain, error, load_singles(state.weights[which]))
        store_singles(state.weights[which], where_less(absolute(weights), LARGEST, weights, 0.0))
        left = minimum(left * (1.0 - gain * load_at(scratch.inputs, j)) + DRIFT, LOOSEST)
        store_singles(state.known[which], 1.0 - left)


@inline
def learn(series: Series, slot: int, dense: Floats) -> None:
    """Learn the event at hand, whose numbers are gathered."""
    key, event, step = series.keys[u64(slot)], series.scratch.event[0], series.clock[0].step
    if rarely(key.lessons > 0 and not _is_current(key, event)):
        for state in series.weights[slot]:
            for which in range(at.FILTERS):
                store_singles(state.weights[which], 0.0)
                store_singles(state.known[which], 0.0)
    key.lessons = min(key.lessons + 1, 1 << 31)
    size, usual = abs(event.goal - event.shared), unit_of(key, event)
    key.taught_generation = event.generation
    size = min(size, CLIP * usual) if usual > 0 else size
    key.error_size = usual + (size - usual) / min(key.lessons + 1, 20)
    # Forecasts made within one horizon share their errors, so that many of them count as one.
    share = max(step / series.head[0].horizon, 1 / MOST_OVERLAP) if 0 < step < series.head[0].horizon else 1.0
    _follow_numbers(series, slot)
    _lay_out(series, slot, dense, key.error_size, True)
    for which in range(at.FILTERS):
        error, bound = event.goal - event.shared - _correction(series, slot, which, 0), CLIP * key.error_size
        _filter(series, slot, i64(which), min(max(error, -bound), bound), share)
