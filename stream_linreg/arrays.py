"""Array types, and the small records of arrays that pass between stages."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Indices = NDArray[np.int32]
Bytes = NDArray[np.uint8]
Flags = NDArray[np.bool_]

# Readable bytes that follow the content of every text buffer, so that kernels may load whole words.
PADDING = 64


def written(value: str | float) -> str:
    """A cell's value as the name of a category."""
    return value if isinstance(value, str) else repr(value + 0.0).removesuffix(".0")


class Texts(NamedTuple):
    """One byte string an event: `data[starts[i]:ends[i]]`, or none where `starts[i]` is negative."""

    data: Bytes
    starts: Ints
    ends: Ints

    def at(self, i: int) -> bytes | None:
        return None if self.starts[i] < 0 else self.data[self.starts[i] : self.ends[i]].tobytes()


@dataclass
class Block:
    """Decoded events, with no knowledge of any model. Arrays are contiguous, writable and never changed.

    Event `i` owns the cells `starts[i]:starts[i + 1]`, in any order, at most one a field. A missing value
    has no cell. A cell with `keys[c] >= 0` is the number `values[c]` (never NaN) in field `names[keys[c]]`.
    Otherwise it is UTF-8 text in field `names[~keys[c]]`, and `values.view(int64)[c]` is
    `offset << 32 | length` in `text`. The target and the id are not cells.
    """

    # May hold names that no cell uses. Give the same tuple object while it is unchanged: lookups are cached.
    names: tuple[str, ...]
    starts: Ints
    keys: Indices
    values: Floats
    text: Bytes
    y: Floats  # NaN where an event has no target
    rejects: dict[int, str] = field(default_factory=dict)  # reason by event; those have no cells and no y
    ids: Texts | None = None  # with --id: a string's content, or a number as it was written
    id_is_number: Flags | None = None  # so that an id is echoed as the JSON type that it came as
    originals: Texts | None = None  # each event's bytes, for the rejects file
    from_header: bool = False  # names came from a CSV header, where their case carries no meaning
    target_seen: bool = True  # false only if no event here has the target field, not even as null
    bound: float = np.inf  # no cell's magnitude is over this
    # Each number that was written with a unit, such as 12%: its event, field, value and text.
    with_units: Sequence[tuple[int, str, float, str]] = ()
    times: Ints | None = None  # record time, in milliseconds since 1970
    labels: Flags | None = None  # true for records of the label topic
    record_keys: Texts | None = None  # of Kafka's records, for --key @key

    def __len__(self) -> int:
        return len(self.y)


class Rows(NamedTuple):
    """Encoded events: a dense block of the usual numbers, NaN where one is missing, and a sparse tail.

    Row `i`'s tail has `values[c]` in column `columns[c]` for `c` in `starts[i]:starts[i + 1]`, by ascending
    column. An occasional number with no cell is missing, and a category is 0. `starts[0]` need not be 0, and
    `columns` and `values` may be longer than the rows need.
    """

    dense: Floats  # it lacks the dense columns that were added after it was encoded
    starts: Ints
    columns: Indices
    values: Floats
    y: Floats  # through the loss's link

    @property
    def size(self) -> int:
        return len(self.y)

    @property
    def width(self) -> int:
        return int(self.dense.shape[1])

    def cut(self, first: int, end: int) -> "Rows":
        """A view of the rows `first:end`."""
        return Rows(
            self.dense[first:end], self.starts[first : end + 1], self.columns, self.values, self.y[first:end]
        )


# A column's kind. A usual number has a place in the dense block. An occasional one is in the tail with the
# categories, so that sparse events do not pay for columns that they lack. A hidden column is a value of a
# field that has yet to show that it is a category.
HIDDEN, CATEGORY, USUAL, OCCASIONAL = range(4)


class Columns(NamedTuple):
    """What each of a model's columns is. Columns are only ever appended."""

    names: Sequence[str]  # `area`, `city=paris`, `a*b`, `a^2`, `a>5`
    numeric: Flags  # false for a category
    live: Flags  # false for a hidden column: fits and reports leave it out
    dense: Indices  # the column at each place of the dense block, ascending
    stand_ins: tuple[tuple[int, int, int], ...] = ()  # for each `b[a missing]`: its column, a's and b's
    hinges: tuple[tuple[int, int, float], ...] = ()  # for each `x>knot`: its column, x's, and the knot

    def new_hinges(self, width: int) -> list[tuple[int, int, float]]:
        """Those that rows with a dense block of that width lack."""
        return [hinge for hinge in self.hinges if width < len(self.dense) and hinge[0] >= self.dense[width]]

    def copies(self, width: int) -> list[tuple[int, int]]:
        """Each stand-in, and the column that it repeats, in rows whose dense block had only that width."""
        added = int(self.dense[width]) if width < len(self.dense) else len(self.names)
        return [(column, source) for column, absent, source in self.stand_ins if source < added <= absent]

    def as_of(self, live: Flags) -> "Columns":
        """As they were when those were the live ones."""
        size = len(live)
        stand_ins = tuple(each for each in self.stand_ins if each[0] < size)
        dense, hinges = self.dense[self.dense < size], tuple(each for each in self.hinges if each[0] < size)
        return Columns(self.names[:size], self.numeric[:size], live, dense, stand_ins, hinges)


class LinearModel(NamedTuple):
    """ŷ = centre + Σ coef·(x − fill) over present values + Σ missing over absent numeric columns.

    Arrays have one entry for each column known when the model was made; later columns count for nothing.
    `fill` and `missing` are 0 for a category. Held about `fill`, since a far intercept loses digits.
    """

    centre: float
    coef: Floats
    fill: Floats
    missing: Floats

    @property
    def intercept(self) -> float:
        return self.centre - float(np.sum(self.coef * self.fill))


# Why an event has no prediction: nothing was known yet, or all that is known lies inside its horizon.
UNTRAINED, TOO_LATE = 1, 2


@dataclass
class Outcome:
    """What became of each event of a Block."""

    y_pred: Floats  # NaN where no prediction is due: a rejected event, or a late label
    y: Floats  # NaN where the event had no target
    rejects: dict[int, str]  # the decoder's and the engine's
    low: Floats | None = None  # with --interval; NaN until errors have been seen
    high: Floats | None = None
    withheld: Bytes | None = None  # UNTRAINED or TOO_LATE where outputs say null, and `y_pred` is 0
    keys: Texts | None = None  # with --key
