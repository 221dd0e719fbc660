"""What all keys together say of a new one: its level, and the spread that goes with a level.

Among keys, the logarithm of the spread is fitted as a line in that of the level. Its slope is 0 where keys
differ by a constant, and 1 where they differ by a factor.
"""

import math

from stream_linreg.jit import inline, subroutine
from stream_linreg.jit.vector import Record

MEMORY = 4096  # lessons
SPREAD_MEMORY = 256  # shorter, since the clipping holds it back
CLIP = 3.0  # spreads, so that the level is as deaf to one key's bad feed as a median is
LINE_EVERY = 7  # lessons, once there are many; prime, so that it keeps in step with few counts of keys


@inline
def toward_median(median: float, size: float) -> float:
    """One step of a running median of sizes, which no share of wild ones under a half can carry off."""
    return median * (1.01 if size > median else 1 / 1.01) or size


@inline
def learn(population: Record, goal: float, level: float, spread: float) -> None:
    """`level` and `spread` are those of the lesson's key."""
    population.count += 1
    shift, bound = goal - population.level, CLIP * population.spread if population.count > 8 else 0.0
    shift = min(max(shift, -bound), bound) if bound > 0 else shift
    population.level += shift / min(population.count, MEMORY)
    if population.count > 1:
        population.spread += (abs(shift) - population.spread) / min(population.count - 1, SPREAD_MEMORY)
    if spread > 0 and (population.samples < MEMORY or int(population.count) % LINE_EVERY == 0):
        _fit_line(population, math.log(abs(level) + spread), math.log(spread))


@subroutine
def _fit_line(population: Record, size: float, log_spread: float) -> None:
    population.samples += 1
    rate, shift = 1.0 / min(population.samples, MEMORY), size - population.size
    population.size += shift * rate
    population.log_spread += (log_spread - population.log_spread) * rate
    population.variance += (shift * (size - population.size) - population.variance) * rate
    population.covariance += (shift * (log_spread - population.log_spread) - population.covariance) * rate


@subroutine
def expected_spread(population: Record, level: float) -> float:
    """0 until some key has shown a spread."""
    if population.samples == 0:
        return 0.0
    slope = (
        min(max(population.covariance / population.variance, 0.0), 1.0) if population.variance > 0 else 0.0
    )
    size = max(math.log(abs(level) + 1e-300), population.size - 3.0 * math.sqrt(population.variance))
    return math.exp(population.log_spread + slope * (size - population.size))
