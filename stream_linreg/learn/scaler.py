"""Each term's running mean and scale, and the rate that follows from them.

Values are summed in blocks and folded in at each block's end, which keeps divisions off the per-event path.
The scale remembers long and never falls below a share of the largest value, so a feature that is quiet for
a while cannot learn a huge coefficient. It drops only on evidence: when the error follows the feature's
small movements.
"""

import math

import numpy as np

from stream_linreg.jit import inline, subroutine
from stream_linreg.jit.vector import Record, Vector, lane, load, multiply_add, splat, store, total
from stream_linreg.learn import layout as at
from stream_linreg.learn.rates import INDICATOR_SCALE, LEVEL_GAIN, SLOPE_GAIN, decay

BLOCK = 128
MEMORY = 10_000.0  # values

PEAK_SCALES = 10.0  # the scale is at least the peak over this
SURPRISE = 10.0  # scales from the mean at which a block ends early
WILD = 1000.0  # scales from the mean at which a value is not believed, until it recurs
TOO_WIDE = 10.0  # scale over a block's deviation at which evidence is gathered
ENOUGH_EVIDENCE = 10.0  # a discounted sum of z-scores: over four of its deviations
HOPELESS = 1e4  # error over y's deviation at which no weight is worth keeping
JUMP_UP, JUMP_DOWN, JUMP_BLOCKS = 20.0, 500.0, 4  # what users hear about; smooth features often look small

_SQUARE = np.eye(8)[at.SUM_WW].copy()


@subroutine
def refresh_slope(options: Record, term: Record) -> None:
    if options.alpha == 0:
        rate, scale = (
            load(SLOPE_GAIN) * decay(load(term.age)),
            term.scale if term.is_number else INDICATOR_SCALE,
        )
    else:
        rate, scale = splat(1.0), term.scale if options.standardize and term.is_number else 1.0
    store(term.rate, rate * (1.0 / (scale * scale) if scale > 1e-150 else 0.0))
    if term.by_newton:
        term.rate[0] = 0.0
    if options.l1 > 0 and abs(term.pull) <= options.l1:
        # The lasso's own condition for a zero. Held there, since noisy steps would never stay on it.
        store(term.rate, 0.0)
        store(term.theta, 0.0)
        store(term.pending, 0.0)


@inline
def refresh_level(options: Record, target: Record) -> None:
    gain = load(LEVEL_GAIN) * decay(load(target.age)) if options.alpha == 0 else splat(1.0)
    store(target.rate, gain * options.intercept)


@subroutine
def tame(term: Record, value: float) -> float:
    """Take note of a value beyond the peak, and give what the scaler should see in its place."""
    distance = abs(value - term.mean)
    if term.count == 0:
        return value
    if distance > SURPRISE * term.scale:
        term.left = 1
    if distance > WILD * term.scale > 0:
        term.peak *= 4.0
        return float(term.anchor)
    term.peak = distance
    return value


@inline
def observe(term: Record, value: float, linear: Vector, constant: Vector) -> bool:
    """Add a value to the block's sums. True when the block is full; `term.last` is then its last value."""
    if abs(value - term.mean) > term.peak:
        value = tame(term, value)
    w = splat(value) - term.anchor
    store(term.sums, load(term.sums) + multiply_add(multiply_add(load(_SQUARE), w, linear), w, constant))
    term.left -= 1
    if term.left > 0:
        return False
    term.last = value
    return True


@inline
def disown(term: Record, mean: float, deviation: float) -> None:
    """Let go of all but the latest values."""
    term.weight = term.evidence = 0.0
    term.mean, term.variance, term.peak = mean, deviation * deviation, 2.0 * deviation
    store(term.age, 0.0)


@inline
def _watch_scale(term: Record, deviation: float, learned: int) -> None:
    astray = deviation > JUMP_UP * term.known_scale > 0 or 0 < deviation * JUMP_DOWN < term.known_scale
    term.blocks_astray = term.blocks_astray + 1 if astray else 0
    if term.blocks_astray == JUMP_BLOCKS:
        term.rescaled_at, term.known_scale = learned, deviation
    elif not astray:  # follows a larger deviation at once, and a smaller one slowly
        term.known_scale = max(deviation, 0.99 * term.known_scale if deviation > 0 else term.known_scale)


@subroutine
def fold(
    options: Record, term: Record, learned: int, ageing: float, doubt: float
) -> tuple[float, float, float]:
    """End a block. Gives how far the centre moved, and the block's deviation and typical error."""
    sums = load(term.sums)
    n = lane(sums, at.COUNT)
    offset, mean_error = lane(sums, at.SUM_W) / n, lane(sums, at.SUM_E) / n
    variance = max(lane(sums, at.SUM_WW) / n - offset * offset, 0.0)
    covariance = lane(sums, at.SUM_WE) / n - offset * mean_error
    error_variance = lane(sums, at.SUM_EE) / n - mean_error * mean_error
    mean, deviation = term.anchor + offset, math.sqrt(variance)

    if 0 < deviation * TOO_WIDE < term.scale and error_variance > 0 and n >= 8:
        correlation = covariance / (deviation * math.sqrt(error_variance))
        term.evidence = 0.9 * term.evidence + correlation * math.sqrt(n)
        if abs(term.evidence) > ENOUGH_EVIDENCE * doubt:
            disown(term, mean, deviation)
    else:
        term.evidence *= 0.9

    term.weight = min(term.weight + n, MEMORY)
    share, shift = n / term.weight, mean - term.mean
    term.mean += share * shift
    term.variance += share * (variance + (1.0 - share) * shift * shift - term.variance)
    if variance > 0:
        term.peak *= 1.0 - 0.25 * n / MEMORY
    centred = options.standardize and options.intercept and term.is_number
    spread = math.sqrt(term.variance) if centred else math.hypot(math.sqrt(term.variance), term.mean)
    term.scale = max(spread, term.peak / PEAK_SCALES)
    if n == BLOCK:
        _watch_scale(term, deviation, learned)

    if term.count == 0:
        term.first_seen = learned
    term.count += int(n)
    term.left = min(BLOCK, 1 + term.count // 4)
    term.anchor = term.last
    store(term.age, load(term.age) + n * ageing)
    store(term.sums, 0.0)
    moved = term.mean - term.centre if centred else 0.0
    term.centre = term.mean if centred else 0.0
    return moved, deviation if n >= 8 else math.inf, math.sqrt(lane(sums, at.SUM_EE) / n)


@inline
def track_pull(head: Record, term: Record) -> None:
    """Update the unpenalised coefficient's estimate from the block about to be folded."""
    sums = load(term.sums)
    n, scale = lane(sums, at.COUNT), term.scale if term.is_number else 1.0
    if scale > 0:
        along = (lane(sums, at.SUM_WE) + (term.anchor - term.centre) * lane(sums, at.SUM_E)) / n
        pull = along / scale + total(load(term.theta) * load(head.weights)) * scale
        term.pull += (pull - term.pull) * n / min(n + term.count / 2, 16.0 * BLOCK)
