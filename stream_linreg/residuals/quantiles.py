"""A quantile is the prediction plus a multiple of the error's scale.

A multiple rises after each target above its quantile, and falls after each one below, in the ratio that
settles at its level: the gradient of the pinball loss. It is judged by the quantile that went out, so it
stays calibrated whatever the noise, the drift or the delay. It also has a slope on each of an event's traits,
and a small shift for each key.
"""

import math

import numpy as np

from stream_linreg.arrays import Floats
from stream_linreg.jit import inline
from stream_linreg.jit.vector import LANES, Record, Vector, lane, load, splat, store, total, with_lane
from stream_linreg.jit.words import Word, u64
from stream_linreg.loss import LOG, LOG_MEAN, NOT_NEGATIVE, inverse_link
from stream_linreg.residuals import layout as at
from stream_linreg.residuals import scale
from stream_linreg.residuals.layout import Assessing, Spread

WARM_UP = 10  # errors before a quantile is offered
MEMORY, MISSES = 500.0, 25.0  # lessons that a multiple remembers, and at least enough for so many beyond it
FIRST_MISSES = 3.0  # that the Gaussian multiple counts as
DELAYS = 4.0  # that it remembers at least, or it would swing on what comes back late
KEY_MISSES = 30.0, 100.0  # that a key's shift starts from, and that it remembers
SLOPE_PACE = 0.25  # of the constant's
FARTHEST = 1e4  # scales
LEAST_SIZE = 0.1  # of the usual error, which is added to a prediction so that 0 has a logarithm
FORGOTTEN = 10_000  # lessons after a negative target, from which quantiles again stop at 0


@inline
def traits_of(note: Floats, model: int) -> Vector:
    traits = with_lane(splat(np.nan), at.SIZE, note[u64(at.TRAIT + model)])
    traits = with_lane(traits, at.KEY_SIZE, note[at.TRAIT_OF_KEY])
    return with_lane(traits, at.KEY_TREND, note[at.TRAIT_OF_KEY + 1])


@inline
def _inputs(spread: Spread, traits: Vector) -> Vector:
    return with_lane(scale.standardised(spread.traits[0], traits), at.CONSTANT, 1.0)


@inline
def _place(spread: Spread, model: int, k: int) -> Word:
    return u64(at.QUANTILES + model * len(spread.levels) + k)


@inline
def _shift_of(spread: Spread, k: int) -> int:
    return k * LANES // len(spread.levels) if len(spread.levels) > LANES else k


@inline
def note_key(spread: Spread, note: Floats, unit: float, recent: float) -> None:
    """Start an offer, for a key whose usual and recent errors have these sizes."""
    head = spread.head[0]
    note[at.UNIT], note[at.RECENT], note[at.OFFERED_AT] = unit, recent, head.lessons
    note[at.TRAIT_OF_KEY] = note[at.TRAIT_OF_KEY + 1] = np.nan
    if head.is_series and unit > 0:
        note[at.TRAIT_OF_KEY], note[at.TRAIT_OF_KEY + 1] = math.log(unit), math.log(recent / unit)
    never_negative = head.since_negative >= min(head.lessons, FORGOTTEN) and head.link != LOG
    note[at.FLOOR] = 0.0 if never_negative or head.link in (LOG_MEAN, NOT_NEGATIVE) else -np.inf


@inline
def offer(spread: Spread, note: Floats, model: int, centre: float, features: float, shifts: Vector) -> float:
    """Note a model's quantiles about its prediction. Gives the scale over the model's mean |error|."""
    mean_size, unit = scale.mean_size(spread.errors[u64(model)]), note[at.UNIT]
    size = abs(centre) / unit + LEAST_SIZE * mean_size
    note[u64(at.CENTRE + model)] = centre if unit > 0 else np.nan
    note[u64(at.TRAIT + model)] = (
        centre if spread.head[0].link == LOG else math.log(size) if size > 0 else np.nan
    )
    traits = traits_of(note, model)
    relative = scale.factor(spread, features, traits) * unit if unit > 0 else np.nan
    width, note[u64(at.RELATIVE + model)] = relative * mean_size, relative
    inputs, below = _inputs(spread, traits), -np.inf
    for k in range(len(spread.levels)):
        multiple, value = spread.multiples[u64(model), u64(k)], np.nan
        if multiple.seen >= WARM_UP:
            value = centre + width * (
                total(load(multiple.terms) * inputs) + lane(shifts, _shift_of(spread, k))
            )
            value = below = below if value < below else value  # so that none cross
        note[_place(spread, model, k)] = value
    return float(relative)


@inline
def in_units(spread: Spread, note: Floats, model: int, k: int) -> float:
    value = float(note[_place(spread, model, k)])
    if spread.head[0].link == LOG:
        return inverse_link(value, LOG)
    return float(note[at.FLOOR] if value < note[at.FLOOR] else value)


@inline
def tally(state: Assessing, model: int, into: int, y: float, weight: float) -> None:
    spread, note, head = state.spread, state.note, state.spread.head[0]
    low = high = np.nan
    for k in range(len(spread.levels)):
        value, level, sums = (
            in_units(spread, note, model, k),
            spread.levels[k].level,
            state.quantile_tallies[into, k],
        )
        low, high = value if k == head.low else low, value if k == head.high else high
        if value == value:
            sums.offered += weight
            sums.covered += weight * (y <= value)
            sums.pinball += weight * (y - value) * (level - (y <= value))
    if low <= high:
        state.interval_tallies[into].offered += weight
        state.interval_tallies[into].covered += weight * (low <= y <= high)


@inline
def learn(spread: Spread, note: Floats, model: int, width: float, share: float) -> None:
    """`width` is the scale as it would be now, for a level that was not yet on offer."""
    goal, inputs = note[at.GOAL], _inputs(spread, traits_of(note, model))
    paces = with_lane(inputs * SLOPE_PACE, at.CONSTANT, 1.0)
    for k in range(len(spread.levels)):
        level, multiple, value = (
            spread.levels[k],
            spread.multiples[u64(model), u64(k)],
            note[_place(spread, model, k)],
        )
        rarity = 1.0 / min(level.level, 1.0 - level.level)
        memory = min(multiple.seen + FIRST_MISSES * rarity, max(MEMORY, MISSES * rarity))
        constant = abs(multiple.terms[at.CONSTANT])
        # Where a multiple is past the Gaussian's, the tail is heavy, and so its density is low.
        rate = (level.pace + max(constant - abs(level.start), 0.0) * rarity) / memory
        if value == value:
            rate = min(rate, level.pace / (DELAYS * spread.head[0].delay))
        else:
            value = note[u64(at.CENTRE + model)] + width * total(load(multiple.terms) * inputs)
        multiple.seen += 1
        if width > 0:
            step = (level.level - (goal <= value)) * share * rate
            if constant < FARTHEST or step * multiple.terms[at.CONSTANT] < 0:
                store(multiple.terms, load(multiple.terms) + paces * step)


@inline
def learn_key(spread: Spread, note: Floats, watch: Record, share: float) -> None:
    delay, sharers = watch.lessons - note[at.KEY_OFFERED_AT], max(len(spread.levels) / LANES, 1.0)
    for k in range(len(spread.levels)):
        level, value = spread.levels[k], note[_place(spread, 0, k)]
        rarity = 1.0 / min(level.level, 1.0 - level.level)
        memory = max(min(watch.lessons + KEY_MISSES[0] * rarity, KEY_MISSES[1] * rarity), DELAYS * delay)
        if value == value:
            step = (level.level - (note[at.GOAL] <= value)) * share * level.pace / (memory * sharers)
            watch.shifts[_shift_of(spread, k)] += step
