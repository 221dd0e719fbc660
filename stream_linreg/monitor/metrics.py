"""Figures for reports, from tallies. A set of events is one tally, so sets can be pooled across workers."""

import math
from typing import Any

import numpy as np

from stream_linreg.arrays import Floats

# The columns of a table of tallies, which has a row for each set of events. A count is of weight.
COUNT, MEAN, SPREAD, SQUARED_ERROR, ABSOLUTE_ERROR = range(5)


def finite(value: Any) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


@np.errstate(all="ignore")
def tally(y: Floats, predictions: Floats, weights: Floats) -> Floats:
    """Of the events that have a prediction, in two passes."""
    y, errors, weights = (each[predictions == predictions] for each in (y, y - predictions, weights))
    if not len(y):
        return np.zeros((0, 5))
    count, shifted = weights.sum(), y - y[0]  # so that a constant y has no spread at all
    mean = np.sum(weights * shifted) / count
    sums = (np.sum(weights * each) for each in ((shifted - mean) ** 2, errors**2, np.abs(errors)))
    return np.array([[count, y[0] + mean, *sums]])


@np.errstate(all="ignore")
def r2(tallies: Floats) -> float | None:
    if not len(tallies := tallies[tallies[:, COUNT] > 0]):
        return None
    count, shifted = tallies[:, COUNT], tallies[:, MEAN] - tallies[0, MEAN]
    spread = tallies[:, SPREAD].sum() + np.sum(count * (shifted - np.sum(count * shifted) / count.sum()) ** 2)
    return finite(1 - tallies[:, SQUARED_ERROR].sum() / spread) if spread > 0 else None


@np.errstate(all="ignore")
def figures(recent: Floats, lifetime: Floats, frozen: Floats) -> dict[str, Any]:
    squared, absolute = recent[:, [SQUARED_ERROR, ABSOLUTE_ERROR]].sum(axis=0) / recent[:, COUNT].sum()
    return {
        "r2": r2(recent),
        "rmse": finite(np.sqrt(squared)),
        "mae": finite(absolute),
        "r2_total": r2(lifetime),
        "r2_frozen": r2(frozen),
    }
