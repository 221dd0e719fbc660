"""The lanes of `--alpha auto`: each one's α, and how it decays."""

import numpy as np

from stream_linreg.jit import inline
from stream_linreg.jit.vector import Vector, load, maximum, root, where_less

# α = GAIN · max(FLOOR, (1 + age / SPAN)^−POWER), a slope's being shared among the row's terms. The first
# lanes converge on a steady stream, the middle ones follow drifting slopes, the last ones a drifting level.
SLOPE_GAIN = np.array([0.5, 0.3, 1.0, 0.1, 0.5, 0.01, 0.5, 3.0])
LEVEL_GAIN = np.array([0.1, 0.03, 0.1, 0.1, 0.3, 30.0, 10.0, 3.0])
POWER = np.array([1.0, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5])
FLOOR = np.array([0.0, 0.0, 0.05, 1.0, 1.0, 1.0, 1.0, 1.0])
SPAN = 100.0

# Rows with more terms than this age a weight more slowly, since each term gets less of the step.
TERMS_A_SPAN = 25.0

# The share of a weight lost over a block in which its feature lay still. The first lane keeps all.
FADE = np.array([0.0, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1])

# An indicator is learned as if this were its deviation.
INDICATOR_SCALE = 0.7


@inline
def decay(age: Vector) -> Vector:
    inverse = 1.0 / (1.0 + age / SPAN)
    return maximum(load(FLOOR), where_less(load(POWER), 1.0, root(inverse), inverse))
