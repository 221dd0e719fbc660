"""An error's scale: a model's recent mean |error|, times exp(shape), times its key's usual error.

The shape is linear in the event's features and traits. It is a Gamma regression of |error| with a log link: a
step follows the gradient |error| / scale − 1, at a rate of 1 / t with a floor.
"""

import math

import numpy as np

from stream_linreg.arrays import Rows
from stream_linreg.jit import inline
from stream_linreg.jit.vector import (
    LANES,
    Record,
    Vector,
    absolute,
    load,
    load_padded,
    maximum,
    minimum,
    splat,
    store,
    total,
    where_less,
)
from stream_linreg.jit.words import u32, u64
from stream_linreg.learn.preconditioner import is_sampled
from stream_linreg.residuals.layout import Spread

GAUSSIAN_SIZE = math.sqrt(2 / math.pi)  # the mean of |z|
FARTHEST = 3.0  # deviations at which a number is cut off, since the exponential would magnify a far one
WIDEST = 12.0  # of the shape
NUMBER_MEMORY = 10_000.0  # lessons, in a number's mean and deviation
# A weight's noise adds to the scale's. So with more numbers each starts slower, and remembers longer.
START, MEMORY = 10.0, 200.0  # lessons a number; a trait counts as one number of five
TRAITS = 5.0
GAIN = 2.0  # of a rate of 1 / t, which at 1 would never forget its first steps
MATURE, SAMPLE = 50_000, 4  # lessons, after which the numbers take one in so many, for speed
INDICATOR_START, INDICATOR_MEMORY = 8.0, 1000.0
LARGEST = 8.0  # scales at which an error is cut off
QUICK, STEADY, USUAL = 16.0, 100.0, 2000.0  # lessons in the means of the errors' size
CHANCE = 0.15  # two or three deviations of the steady mean on a steady stream
DELAYS = 3.0  # that the steady mean spans at least, since what is that recent is stale by the time it is used


@inline
def standardised(numbers: Record, x: Vector) -> Vector:
    """0 for a number that is missing, or has never moved."""
    z = (x - load(numbers.mean)) * load(numbers.per_deviation)
    return where_less(absolute(z), np.inf, minimum(maximum(z, -FARTHEST), FARTHEST), 0.0)


@inline
def _bent(numbers: Record, x: Vector, z: Vector) -> Vector:
    return where_less(
        -np.inf, x, where_less(0.0, load(numbers.deviation), absolute(z) - GAUSSIAN_SIZE, 0.0), 0.0
    )


@inline
def part_of(numbers: Record, x: Vector) -> Vector:
    z = standardised(numbers, x)
    present = load(numbers.slope) * z + load(numbers.bend) * _bent(numbers, x, z)
    return where_less(-np.inf, x, present, load(numbers.missing))


@inline
def of_features(spread: Spread, rows: Rows, row: int, rest: int) -> float:
    """The features' part of the shape."""
    dense, summed = rows.dense[u64(row)], splat(0.0)
    for j in range(0, len(dense), LANES):
        summed += part_of(spread.numbers[u64(j >> 3)], load_padded(dense, j, len(dense)))
    shape = total(summed)
    for c in range(u64(rows.starts[u64(row)]), u64(rows.starts[u64(row + 1)])):
        shape += spread.indicators[u32(rows.columns[c])].weight if rows.columns[c] != rest else 0.0
    return float(shape)


@inline
def factor(spread: Spread, features: float, traits: Vector) -> float:
    return math.exp(min(max(features + total(part_of(spread.traits[0], traits)), -WIDEST), WIDEST))


@inline
def _step(numbers: Record, x: Vector, step: float, used: Vector) -> None:
    """`used` is 1 in the lanes that hold a number, and 0 in the spare ones."""
    z, present = standardised(numbers, x), where_less(-np.inf, x, 1.0, 0.0)
    store(numbers.slope, load(numbers.slope) + z * step)
    store(numbers.bend, load(numbers.bend) + _bent(numbers, x, z) * step)
    store(numbers.missing, load(numbers.missing) + (used - present) * step)

    count, mean, deviation = load(numbers.count) + present, load(numbers.mean), load(numbers.deviation)
    rate, reach = present / minimum(maximum(count, 1.0), NUMBER_MEMORY), deviation * 30.0
    shift = where_less(-np.inf, x, x - mean, 0.0)
    shift = where_less(0.0, reach, minimum(maximum(shift, 0.0 - reach), reach), shift)
    size = where_less(1.0, count, absolute(shift) * (1 / GAUSSIAN_SIZE), 0.0)
    store(numbers.count, count)
    store(numbers.mean, mean + shift * rate)
    deviation += (size - deviation) * rate
    store(numbers.deviation, deviation)
    store(numbers.per_deviation, where_less(1e-150, deviation, 1.0 / deviation, 0.0))


_LANE_NUMBERS = np.arange(float(LANES))


@inline
def _rate(lessons: float, numbers: float) -> float:
    return max(GAIN / (lessons + GAIN * START * numbers), 1.0 / (MEMORY * numbers))


@inline
def learn_shape(
    spread: Spread, rows: Rows, row: int, rest: int, traits: Vector, ratio: float, share: float
) -> None:
    """`ratio` is the error's size over its scale."""
    dense, lessons, gradient = (
        rows.dense[u64(row)],
        spread.head[0].lessons,
        (min(ratio, LARGEST) - 1.0) * share,
    )
    if lessons < MATURE or is_sampled(lessons, 1, SAMPLE):
        has_trait = where_less(-np.inf, traits, 1.0, 0.0)
        _step(spread.traits[0], traits, gradient * _rate(lessons, TRAITS), has_trait)
        step = gradient * _rate(lessons, 2.0 * len(dense) + TRAITS)
        for j in range(0, len(dense), LANES):
            used = where_less(load(_LANE_NUMBERS), len(dense) - j, 1.0, 0.0)
            _step(spread.numbers[u64(j >> 3)], load_padded(dense, j, len(dense)), step, used)
    first, end = rows.starts[u64(row)], rows.starts[u64(row + 1)]
    for c in range(u64(first), u64(end)):
        if rows.columns[c] != rest:
            indicator = spread.indicators[u32(rows.columns[c])]
            indicator.count += 1.0
            count = min(indicator.count, INDICATOR_MEMORY) + INDICATOR_START * (end - first)
            indicator.weight += gradient / count


@inline
def mean_size(errors: Record) -> float:
    """The steady mean, as far as it differs from the usual one by more than chance."""
    change, chance = errors.steady - errors.usual, CHANCE * errors.usual
    return float(errors.usual + (change - chance * (chance / change) if abs(change) > chance else 0.0))


@inline
def learn_size(errors: Record, size: float, share: float, delay: float) -> None:
    """Each mean is held near the next quicker, so that a model's first vast errors are soon forgotten."""
    errors.seen += 1
    if not errors.quick > 1e-150:
        errors.quick = size
    errors.quick += (min(size, 4.0 * errors.quick) - errors.quick) * (share / (QUICK + delay))
    size = min(size, LARGEST * errors.quick)
    rate = max(2.0 / (errors.seen + 1.0), 1.0 / (STEADY + DELAYS * delay))
    errors.steady = min(errors.steady + (size - errors.steady) * min(rate * share, 1.0), 4.0 * errors.quick)
    rate = min(max(4.0 / (errors.seen + 3.0), 1.0 / USUAL), rate)
    errors.usual = min(errors.usual + (size - errors.usual) * min(rate * share, 1.0), 2.0 * errors.steady)
