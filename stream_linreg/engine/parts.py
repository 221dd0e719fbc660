"""What the engine's kernel is given, and what it says back."""

from typing import NamedTuple

import numpy as np

from stream_linreg.arrays import Bytes, Floats, Ints, Rows
from stream_linreg.features.tables import Cells, Scratch, Tables
from stream_linreg.jit.vector import Records
from stream_linreg.learn.model import Model
from stream_linreg.levels.layout import Table
from stream_linreg.monitor.layout import Scores
from stream_linreg.series.layout import Series
from stream_linreg.times.stamps import Stamps

# A mode is whose prediction goes out (SGD, REFIT or one of these two), and a set of the bits below.
BEST, AUTO = 2, 3  # under AUTO it is SGD's, or the best model's for an event that will never be scored
SERVE = 3
COUNT = 4  # without it events are only predicted, and leave no trace
LEARN = 8
SCREEN = 16  # for the first call on a block
STRICT = 32  # with SCREEN: if any event is unusable, take none
PEEK = 64  # return once an event is encoded, so that the river baseline can predict it

# Why the kernel returned early.
REFUSED, NEW_COLUMN, STOP, PAGE_FULL, PEEKED, NO_ROOM = range(6)

# Giving the GIL up costs as much as an event does, and beside a busy thread milliseconds to get it back.
FEW_CELLS = 32_768

COUNTS = np.dtype([(name, np.int64) for name in ("events", "unlabelled", "rejected", "passed_over")])
PROGRESS = np.dtype(
    [
        ("reason", np.int64),
        ("faults", np.int64),
        ("due", np.int64),  # the entry of a label that --label-delay has let go, and that is yet to be taken
        ("river", np.float64),
    ]
)


class Parts(NamedTuple):
    """An engine's arrays."""

    counts: Records  # this and the next hold one record each
    progress: Records
    tables: Tables
    levels: Table
    scratch: Scratch
    model: Model
    scores: Scores
    mix: Floats  # scratch: SGD's model, to be frozen
    window: Rows  # the open segment
    window_first: int
    learned: Ints
    next_stop: int
    log_target: int
    y_above: float


class Work(NamedTuple):
    """A block, and what becomes of each of its events."""

    cells: Cells
    outside: Floats  # predictions that go out in place of this engine's, or empty
    y: Floats
    faults: Bytes
    withheld: Bytes
    out: Floats  # a row of predictions, then with --interval rows of low and high


class Timed(NamedTuple):
    """With --time or --key: the forecast's arrays, and a block's side of them."""

    series: Series
    stamps: Stamps
