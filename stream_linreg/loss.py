"""What is minimised. The model is linear in link(y), and a loss is known by its gradient and curvature."""

import math
from typing import NamedTuple

import numpy as np

from stream_linreg.arrays import Floats, Rows
from stream_linreg.jit import inline, kernel
from stream_linreg.jit.vector import Record, Vector
from stream_linreg.jit.words import likely
from stream_linreg.settings.model import ModelSettings

SQUARED, HUBER = range(2)
LOSSES = {"squared": SQUARED, "huber": HUBER, "poisson": SQUARED}  # `count_parabola` makes the last a square

# Links. Under LOG_MEAN the model is of log E[y], and y is kept as it is. The last is for forecasts of counts.
IDENTITY, LOG, LOG_MEAN, NOT_NEGATIVE = range(4)

HUBER_THRESHOLD = 1.7  # mean absolute errors, which is the usual 1.345 deviations of Gaussian noise
MAX_LOG = 230.0  # of the largest usable magnitude, so that squared errors stay finite
LEAST_LOG = -30.0  # of a mean count, so that a stream of zeros does not lower it without end
RECURRING = 3  # wild predictions by one slope that are no accident
APART = 16  # events between two that both count; closer ones are a burst, or a change that steps will follow
LATELY = 10_000  # events after which they are forgotten


@inline
def link(y: float, kind: int) -> float:
    return math.log(y) if kind == LOG else y


@inline
def inverse_link(value: float, kind: int) -> float:
    """A linear prediction in the target's units."""
    if kind in (LOG, LOG_MEAN):
        return math.exp(MAX_LOG if value > MAX_LOG else value)
    return 0.0 if kind == NOT_NEGATIVE and value < 0 else value


@inline
def count_parabola(y: float, linear: float) -> tuple[float, float]:
    """The lowest point and the curvature of a parabola with the Poisson loss's gradient, μ − y, at `linear`.

    Newton's parabola is lowest at (y − μ) / μ from there, which a rare count makes vast. This one is lowest
    at log y, so no step goes further. For a count at or near 0, which has no such logarithm, it is Newton's.
    """
    linear = max(linear, LEAST_LOG)
    mean = inverse_link(linear, LOG_MEAN)
    ratio = y / mean
    move = math.log(ratio) if ratio > 1 else min(ratio - 1.0, math.log((y + 1.0) / (mean + 1.0)))
    return linear + move, (y - mean) / move if abs(move) > 1e-6 else mean


@inline
def curvature(options: Record, y: float, mix: float, error_scale: float) -> float:
    """Of the parabola that stands in for the loss at the mix's prediction, as in reweighted least squares."""
    if likely(options.loss == SQUARED):
        return 1.0
    threshold, size = HUBER_THRESHOLD * error_scale, abs(y - mix)
    return threshold / size if size > threshold > 0 else 1.0


@inline
def gradient(y: float, predictions: Vector, curvature: float) -> Vector:
    """Of that parabola at each expert's prediction, with the sign that lowers the loss."""
    return (y - predictions) * curvature


@inline
def track_scale(scale: float, size: float) -> float:
    """A mean of recent sizes that one wild value barely moves, yet which follows any lasting change."""
    return scale + (min(size, 4.0 * scale) - scale) / 16.0 if scale > 1e-150 else size


@inline
def count_miss(misses: float, gap: float) -> float:
    """The count of a slope's wild predictions, with one that came `gap` events after the last."""
    return 1.0 if misses == 0 or gap > LATELY else misses + (gap > APART)


@np.errstate(all="ignore")
def deviances(y: Floats, means: Floats) -> Floats:
    """Each count's Poisson deviance."""
    return np.asarray(2 * (np.where(y > 0, y * np.log(y / means), 0.0) - (y - means)))


@kernel
def _apply(values: Floats, kind: int, inverse: bool) -> None:
    for i in range(len(values)):
        values[i] = inverse_link(values[i], kind) if inverse else link(values[i], kind)


class Loss(NamedTuple):
    """The link for whole arrays, and the targets that it takes."""

    kind: int
    y_above: float
    range_fault: str  # why a target that is not above that is rejected

    @classmethod
    def of(cls, settings: ModelSettings) -> "Loss":
        if settings.loss == "poisson":
            kind = NOT_NEGATIVE if settings.is_series else LOG_MEAN
            return cls(kind, -math.ulp(0.0), "--loss poisson needs a target of 0 or more")
        if settings.log_target:
            return cls(LOG, 0.0, "--log-target needs a target above 0")
        return cls(IDENTITY, -np.inf, "")

    def link(self, y: Floats, inverse: bool = False) -> Floats:
        if self.kind != IDENTITY:
            y = np.array(y)
            _apply(y, self.kind, inverse)
        return y

    def inverse_link(self, values: Floats) -> Floats:
        return self.link(values, inverse=True)

    def targets(self, rows: Rows) -> Floats:
        """Those of encoded rows, in their own units."""
        return self.inverse_link(rows.y) if self.kind == LOG else rows.y
