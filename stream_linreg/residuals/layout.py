"""The arrays that follow residuals. An error is of log y under --log-target, and else of y."""

from typing import NamedTuple

import numpy as np

from stream_linreg.arrays import Floats, Rows
from stream_linreg.jit.vector import SINGLES, VECTOR, Records
from stream_linreg.join.memos import SHORTEST_NOTE
from stream_linreg.linear import Models

MODELS = 2  # that have errors of their own: SGD and the refit, in their lanes. A forecast is in SGD's
SERVED = MODELS  # among tallies


def _of(kind: type, names: str) -> list[tuple[str, type]]:
    return [(name, kind) for name in names.split()]


HEAD = np.dtype(
    [
        *_of(np.float64, "form alert accept"),  # this line and the next are from the settings
        *_of(np.int64, "link is_series low high"),  # the last two are places among the levels, or -1
        *_of(np.int64, "lessons alerts"),
        ("since_negative", np.int64),  # lessons since a target was below 0
        ("delay", np.float64),  # lessons between an offer and its own: the recent greatest
        *_of(np.float64, "wander watched"),  # the mean square of the keys' `quick`, and of how many
    ]
)

# Eight numbers, one in each lane. With z = (x − mean) / deviation, each adds to the logarithm of the scale
# slope·z + bend·(|z| − 0.8), or `missing`.
DESCRIBED = ("mean", "deviation", "slope", "bend", "missing")
NUMBERS = np.dtype([(name, VECTOR) for name in ("count", "per_deviation", *DESCRIBED)])
# A column of the tail adds its weight wherever it is present.
INDICATOR = np.dtype(_of(np.float64, "count weight"))

# An event's traits are numbers too, all logarithms: the prediction over its key's usual error, that error,
# and the key's recent error over it. A multiple has a slope on each, and its constant in the lane after.
SIZE, KEY_SIZE, KEY_TREND, CONSTANT = range(4)

# A model's errors over their scale: means of their size, over ever longer spans.
ERRORS = np.dtype([*_of(np.float64, "quick steady usual"), ("seen", np.int64)])

LEVEL = np.dtype(_of(np.float64, "level start pace"))  # the Gaussian's multiple, and 1 / its density there
MULTIPLE = np.dtype([("terms", VECTOR), ("seen", np.int64)])  # of the scale, by model and level

QUANTILE_TALLY = np.dtype(_of(np.float64, "offered covered pinball"))  # sums of weight, by model and level
INTERVAL_TALLY = np.dtype(_of(np.float64, "offered covered"))

# One key, or a stream without keys.
WATCH = np.dtype(
    [
        ("unit", np.float64),  # the usual size of its errors, under --time or --key
        ("anchor", np.float64),  # the long-run mean of its distance from the reference
        ("size", np.float64),  # the usual size of that distance, less the anchor
        ("shifts", SINGLES),  # its own part of the multiples; past eight levels, neighbours share one
        *_of(np.float32, "quick slow"),  # running means of z, and of that distance over its size
        ("wander", np.float32),  # the mean square of `slow`
        ("lessons", np.uint32),
        ("count", np.uint32),  # events since it began, or since a change was accepted
        ("run", np.uint32),  # events since `slow` changed its sign
        ("streak", np.uint32),  # of alerts
        ("grace", np.uint16),  # events that will yet be learned, whatever their errors
        *_of(np.bool_, "has_jumped has_crept"),
    ],
    align=True,
)

# The rest of a note. CENTRE, RELATIVE and TRAIT have a place for each model, and TRAIT_OF_KEY has two.
OFFERED_AT, KEY_OFFERED_AT, FLOOR, SERVED_BY, GOAL, UNIT, RECENT, SIGMA = range(
    SHORTEST_NOTE, SHORTEST_NOTE + 8
)
CENTRE, RELATIVE, TRAIT, TRAIT_OF_KEY, QUANTILES = range(SIGMA + 1, SIGMA + 11, 2)

LINE = np.dtype([*_of(np.float64, "y y_pred z"), ("slot", np.int32), ("alert", np.bool_)], align=True)


def note_length(levels: int) -> int:
    length = QUANTILES + MODELS * levels
    return length + (1 - length) % 3


class Spread(NamedTuple):
    """All that a quantile rests on, beside a prediction and its key's usual error."""

    head: Records  # this and the next hold one record each
    traits: Records
    numbers: Records  # by place in the dense block
    indicators: Records  # by column
    errors: Records  # by model
    levels: Records
    multiples: Records


class Assessing(NamedTuple):
    spread: Spread
    quantile_tallies: Records
    interval_tallies: Records
    note: Floats
    case: Records
    watches: Records
    rows: Rows
    rest: Records  # the vocabulary's counts, whose column of other levels is no indicator
    fixed: Models  # among them the reference
    out: Floats  # a row of predictions, then one for each level
    lines: Records  # by event; empty if none are kept
    models: int  # whose errors are followed
