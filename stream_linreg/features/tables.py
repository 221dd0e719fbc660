"""The arrays that the encoding kernels share with the vocabulary."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_linreg import limits
from stream_linreg.arrays import Bytes, Flags, Floats, Indices, Ints

# The groups of levels are: names that have no field, then each cross's pairs and slopes, then the fields.
NAMES = 0

# A field's mode: what its text means. Under FORCED its numbers are categories too, and under UNIX_TIME times.
AUTO, FORCED, DATE, UNIX_TIME = range(4)

# In place of a field, a column or a place.
UNKNOWN, IGNORED, NO_ROOM = -1, -2, -3
NO_FIELD = -5  # as the field of the column that sums the weights of all levels without a column of their own
HINGE = -6  # as the field of a curve's column
HISTORY = -7  # as the field of a column that a forecast fills from the past of the target
IN_TAIL = -4  # as a key's place, less the column of an occasional number

COUNTS = np.dtype(
    [
        ("fields", np.int64),
        ("columns", np.int64),
        ("level_columns", np.int64),
        ("rest", np.int64),  # the column of the levels that have no other, or UNKNOWN
        ("grown", np.int64),  # events that were allowed to grow the vocabulary
        ("asked", np.int64),  # events that came with no target
    ]
)
FIELD = np.dtype(
    [
        ("column", np.int64),  # of its numbers, or UNKNOWN, or NO_ROOM
        ("mode", np.int64),
        ("texts", np.int64),  # text values seen
        ("columnless", np.int64),  # of those, the categories that had no column
        ("tried", np.int64),  # until it is proven: its recent values that the table of levels could hold
        ("repeats", np.int64),  # of those, the ones that it did hold
        ("levels", np.int64),  # that have columns
        ("proven", np.int64),  # its values recur, so it is no identifier
        ("first_at", np.int64),  # `grown` when it first came
        ("text_at", np.int64),  # `grown` at its last text
        ("asked_at", np.int64),  # `asked` at the last event with no target that had it
    ]
)
COLUMN = np.dtype(
    [
        ("hash", np.uint64),  # the id of a level, and else 0
        # Events that had it, of those counted in `grown`. A usual number holds that less `grown`, so that a
        # complete row has nothing to count.
        ("seen", np.int64),
        ("field", np.int32),  # UNKNOWN for a product
        ("left", np.int32),  # a product's factors, both earlier columns; ~c stands for "c is missing"
        ("right", np.int32),  # of a cross's level: `left` is its first value's column, and this its group
        ("knot", np.float64),  # of a curve's column, whose number is the column `left`
        ("place", np.int32),  # in the dense block, or UNKNOWN
    ],
    align=True,
)
CROSS = np.dtype(
    [
        ("seed", np.uint64),
        ("first", np.int64),  # these two are fields, or UNKNOWN
        ("second", np.int64),
        ("columns", np.int64),
        ("columnless", np.int64),
        ("count", np.int64),  # of the second field's numbers
        ("mean", np.float64),  # which stands in for a missing one
    ]
)
PRODUCT = np.dtype([(name, np.uint32) for name in ("place", "left", "right")])  # all in the dense block
BEND = np.dtype([("place", np.uint32), ("source", np.uint32), ("knot", np.float64)])  # likewise
LEVEL_SLOTS = 2 * limits.MAX_COLUMNS  # a power of two; the table is never more than half full


class Tables(NamedTuple):
    counts: NDArray[Any]  # one record
    fields: NDArray[Any]
    columns: NDArray[Any]
    level_slots: NDArray[np.int16]  # open addressing; a column, or UNKNOWN
    crosses: NDArray[Any]
    first_field_group: int
    most_columns: int  # of levels
    free_fields: int  # up to which a new name gets a field at once
    sentinels: Floats
    largest: float  # of a feature's magnitude, so that its products stay usable
    plain: Indices  # the usual numbers that are no products
    gapless: Indices  # under --degree, those of them that have never been missing
    dense_products: NDArray[Any]
    tail_products: Indices
    hinges: NDArray[Any]


class Cells(NamedTuple):
    """A Block's arrays, and what the vocabulary knows of each of its names."""

    starts: Ints
    keys: Indices
    values: Floats
    text: Bytes
    y: Floats
    bound: float
    ids: NDArray[np.uint64]  # of the cells that may be categories; empty if there are only plain numbers
    guesses: Indices  # at the slots of those
    field_of_key: Indices
    place_of_key: Indices  # of its numbers
    seeds: NDArray[np.uint64]  # this and the next three are by key too
    forced: Flags
    names: Bytes
    name_ends: Ints


FOUND = np.dtype([(name, np.int64) for name in ("new_levels", "complete", "gap")])


class Scratch(NamedTuple):
    """What `find_row` leaves of an event."""

    found: NDArray[Any]  # one record; `gap` is a gapless column that the event lacks
    values: Floats  # of the tail, by column
    present: NDArray[np.uint64]  # a bit a column; all clear between events
    others: NDArray[np.uint64]  # the cells that are no known numbers
