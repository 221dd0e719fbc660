"""The monitor's arrays. A vector holds one number for each model."""

from typing import NamedTuple

import numpy as np

from stream_linreg.arrays import Floats
from stream_linreg.jit.vector import LANES, VECTOR, Records
from stream_linreg.linear import Models

# The lanes of a vector of predictions. SERVED is the one that went out, whichever model made it.
MODELS = ("sgd", "refit", "last_y", "river", "frozen_sgd", "frozen_refit", "served")
SGD, REFIT, LAST_Y, RIVER, FROZEN_SGD, FROZEN_REFIT, SERVED = range(len(MODELS))
FROZEN = FROZEN_SGD - SGD  # from a model to its frozen copy
TARGET = SERVED_BY = LANES - 1  # the spare lane: in the ring it is the target, and until then SGD or REFIT

REFERENCE = SERVED  # among the fixed models, the copy that --alert finds slow shifts by

FROZEN_SPANS = 10  # that r2_frozen covers; a span is --rolling events
OPEN_SPAN, EARLIER, CLOSED_SPANS = range(3)  # places in `Scores.tallies`

# Its count is of weight.
TALLY = np.dtype([("count", VECTOR), ("mean", VECTOR), ("spread", VECTOR), ("squared_error", VECTOR)])

HEAD = np.dtype(
    [
        ("scored", VECTOR),  # events, whatever their weights
        ("in_span", np.int64),
        ("excused", np.int64),  # wild events left out of this span
        ("spans", np.int64),
        ("last_y", np.float64),
        ("y_sum", np.float64),  # of the learned targets
        ("y_sum_error", np.float64),
        ("usual_error", np.float64),  # of the frozen copy, over a long time
        ("drift_score", np.float64),
        ("since_drift", np.int64),  # events
        ("drifts", np.int64),
        ("ring_at", np.int64),
        ("best", np.int64),  # SGD or REFIT
    ]
)


class Scores(NamedTuple):
    head: Records  # one record
    ring: Floats  # the last predictions and targets
    weights: Floats  # of those
    tallies: Records
    fixed: Models  # the refit and the frozen copies
