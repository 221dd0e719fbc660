"""The learner's state. A vector holds one number for each of the eight experts, unless said otherwise."""

from typing import NamedTuple

import numpy as np

from stream_linreg.arrays import Bytes, Indices
from stream_linreg.jit.vector import LANES, VECTOR, Records
from stream_linreg.limits import MAX_COLUMNS, MAX_PRECONDITIONED

# Where terms lie. The slope of the j-th dense number is term j, and an occasional number's is at SLOPES plus
# its column. Each column also has an indicator, at LEVELS plus its column: it is 1 where a category value
# or an occasional number is present, and where a dense number is missing. Terms before LEVELS have a scaler,
# and the intercept's is the target's.
SLOPES, INTERCEPT, LEVELS = MAX_COLUMNS, 2 * MAX_COLUMNS, 2 * MAX_COLUMNS + 1
TERMS = LEVELS + MAX_COLUMNS

MOST_HELD = 64  # rows in one preconditioned step, so that they stay in the cache

OPTIONS = np.dtype(
    [(name, np.float64) for name in ("alpha", "power", "alpha_min", "l1", "l2")]  # alpha is 0 for auto
    + [(name, np.int64) for name in ("batch_size", "standardize", "intercept", "loss")]
    + [("has_curves", np.int64)]
    + [("centred", np.float64), ("dense_width", np.int64)]
)

VECTORS = np.dtype([("each", VECTOR)])

TERM = np.dtype(
    [
        ("count", np.float64),  # events that have moved it
        ("updated_at", np.float64),  # the last of them, for a sparse term
        ("unpenalised", np.float64),  # under --l1, the standardised weight that it would take without
        ("is_pending", np.bool_),
    ],
    align=True,
)

EXPERTS = np.dtype(
    [
        ("age", VECTOR),  # events since α began to decay
        ("decay", VECTOR),  # how far it had decayed when the mix was last due to be weighed
        ("restarted_at", VECTOR),  # the first event after the latest restart
        ("last_restart", np.float64),  # the greatest of those
        ("restart_weights", VECTOR),  # the mix that the latest restart copied
        ("reset_at", np.float64),  # the first event after all was last forgotten
        ("learned", np.int64),
        ("calm", np.int64),  # events since the first expert restarted or a dense number leapt or had a tail
        ("steps", np.int64),
        ("in_batch", np.int64),
        ("diverged", np.int64),
        ("largest_y", np.float64),
        ("error_scale", np.float64),  # the mix's recent mean |error|
        ("usual_weight", np.float64),  # this and the next are running means, and 0 before the first event
        ("usual_curvature", np.float64),
        ("greatest_curvature", np.float64),  # lately
    ]
)

MIXER = np.dtype(
    [
        ("weights", VECTOR),  # they sum to 1
        ("products", np.float64, (LANES, LANES)),  # discounted sums of products of the experts' errors
        ("absolute_errors", VECTOR),  # this and the next four are sums since the last review
        ("mix_absolute_error", np.float64),
        ("mix_squared_error", np.float64),
        ("first_squared_error", np.float64),  # of the first expert
        ("mix_late_error", np.float64),
        ("events", np.float64),  # in `products`, discounted alike
        ("autocorrelation_time", np.float64),  # n errors on late labels count as n / (1 + this)
    ]
)

# The scalers of eight terms, one a lane.
SCALER = np.dtype(
    [
        (name, VECTOR)
        for name in (
            "mean",
            "scale",
            "precision",  # 1 / scale², or less for a heavy tail; 0 for a number that has never moved
            "peak",  # the greatest distance from the mean
            "anchor",  # a recent value; a block sums its distances from this, and so loses no digits
            "block_size",
            "block_count",
            "block_sum",
            "block_squares",
            "block_signs",  # of the errors
            "block_signed_sum",  # of distances times those signs
            "variance",
            "count",  # values that the mean and variance rest on
            "evidence",  # that errors follow movements far smaller than the scale
            "bulk",  # the deviation of the latest block that lay still
            "leap",  # the size of the largest far value since, which fades
            "tail",  # that of the second largest: values this far out recur
            "quiet",  # values since a far one; after too many, those three are forgotten
            "misses",  # wild predictions that its slope has lately made
            "missed_at",  # the count of events at the latest
            "pivot",  # the mean at the first
        )
    ]
)

_SQUARE = (MAX_PRECONDITIONED * MAX_PRECONDITIONED,)
PRECONDITIONER = np.dtype(
    [
        ("covariance", np.float64, _SQUARE),  # both matrices are flat, their rows padded to whole vectors
        ("inverse", np.float64, _SQUARE),
        ("inputs", np.float64, (MOST_HELD * MAX_COLUMNS,)),  # of the rows held for the next step, likewise
        ("gradients", np.float64, (MOST_HELD,)),
        ("curvatures", np.float64, (MOST_HELD,)),
        ("held", np.int64),
        ("age", np.int64),
        ("next_inversion", np.int64),
    ]
)

# Never saved. `predict` leaves the row here for `update`.
SCRATCH = np.dtype(
    [
        ("dense", np.float64, (MAX_COLUMNS,)),  # centred, and filled where missing
        ("scaled", np.float64, (MAX_COLUMNS,)),  # those over their scales squared
        ("gradient", np.float64, (MAX_COLUMNS,)),  # this and the next are of the preconditioned step
        ("direction", np.float64, (MAX_COLUMNS,)),
        ("matrix", np.float64, (LANES * LANES,)),
        ("inputs", np.float64, (2 * MAX_COLUMNS,)),  # this and the next three are of the row's sparse terms
        ("scaled_inputs", np.float64, (2 * MAX_COLUMNS,)),
        ("first_steps", np.float64, (2 * MAX_COLUMNS,)),  # the first expert's, for a gradient of 1
        ("terms", np.uint32, (2 * MAX_COLUMNS,)),
        ("batch_terms", np.uint32, (2 * MAX_COLUMNS + 1,)),  # those with a pending step
        ("batch_count", np.int64),
        ("count", np.int64),
    ],
    align=True,
)


class Model(NamedTuple):
    options: Records  # this and the next four hold one record each
    experts: Records
    mixer: Records
    preconditioner: Records
    scratch: Records
    theta: Records  # this and the next two are by term
    pending: Records  # the mini-batch's step so far
    terms: Records
    scalers: Records
    kinds: Bytes  # by column
    dense_columns: Indices
