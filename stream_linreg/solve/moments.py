"""Centred moments of rows: all that a fit needs of them, in a form that merges."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_linreg.arrays import Columns, Flags, Floats, Ints, Rows
from stream_linreg.jit import kernel
from stream_linreg.jit.words import u64
from stream_linreg.rows import Survey
from stream_linreg.solve.gram import gram

_STRIP = 32  # columns


class Moments(NamedTuple):
    """Means and centred sums of products of the terms (see `gram`) and, last, y. Never written to.

    Only columns that some row has are held. A value is measured from its `origin` and counts as 0 where it
    is missing, so any fill can be had later by adding a multiple of its presence.
    """

    rows: int
    terms: Ints  # ascending, so a presence comes just after its value
    numeric: Flags  # for each term, whether its column is numeric
    origin: Floats
    mean: Floats
    scatter: Floats
    weight: float  # of all the rows


_EMPTY = Moments(
    0, np.zeros(0, np.int64), np.zeros(0, np.bool_), np.zeros(1), np.zeros(1), np.zeros((1, 1)), 0.0
)


def summarise(rows: Rows, columns: Columns, found: Survey | None = None) -> Moments:
    """Every row must have a y."""
    if not rows.size:
        return _EMPTY
    terms, origin, sums, order = gram(rows, columns, found)
    mean, scatter = np.empty(len(origin)), np.empty((len(origin), len(origin)))
    _about_mean(sums, order, mean, scatter)
    weight = float(rows.weights.sum() if len(rows.weights) else rows.size)
    return Moments(rows.size, terms, columns.numeric[terms >> 1], origin, mean, scatter, weight)


@kernel
def _about_mean(sums: Floats, order: Ints, mean: Floats, scatter: Floats) -> None:
    size, one = len(mean), order[-1]
    count = sums[one, one]
    for a in range(size):
        mean[a] = sums[max(one, order[a]), min(one, order[a])] / count
    for first in range(0, size, _STRIP):  # so that the mirror image is written within the cache
        for a in range(u64(first), u64(size)):
            for b in range(u64(first), min(u64(first + _STRIP), a + u64(1))):
                product = sums[u64(max(order[a], order[b])), u64(min(order[a], order[b]))]
                scatter[a, b] = scatter[b, a] = product - count * (mean[a] * mean[b])


def with_copies(terms: Ints, copies: Sequence[tuple[int, int]]) -> tuple[Ints, Ints]:
    """The terms, with those of new columns that repeat old ones, in order; and which old term each is."""
    found = [(2 * new + (terms[k] & 1), k) for new, old in copies for k in np.flatnonzero(terms >> 1 == old)]
    pairs = np.array(sorted([*found, *zip(terms, range(len(terms)), strict=True)]), np.int64).reshape(-1, 2)
    return pairs[pairs[:, 0] >= 0, 0], pairs[pairs[:, 0] >= 0, 1]


def reindex(moments: Moments, new_column_of: Ints, copies: Sequence[tuple[int, int]] = ()) -> Moments:
    """The same moments, with column `j` renumbered `new_column_of[j]`; a negative number drops it.

    Each of `copies` adds a column that repeats another, both by their new numbers.
    """
    terms, order = with_copies(
        2 * new_column_of[moments.terms >> 1].astype(np.int64) + (moments.terms & 1), copies
    )
    with_y = np.append(order, len(moments.terms))
    origin, mean = moments.origin[with_y], moments.mean[with_y]
    scatter = moments.scatter[np.ix_(with_y, with_y)]
    return Moments(moments.rows, terms, moments.numeric[order], origin, mean, scatter, moments.weight)


def merge(parts: Sequence[Moments]) -> Moments:
    """The moments of all the parts' rows together, by Chan's rule."""
    parts = [part for part in parts if part.rows]
    if len(parts) < 2:
        return parts[0] if parts else _EMPTY
    frame = Frame(parts)
    scatter = (frame.offsets.T * frame.counts) @ frame.offsets
    for k in range(len(parts)):
        frame.add_scatter(k, scatter)
    return Moments(frame.rows, frame.terms, frame.numeric, frame.origin, frame.mean, scatter, frame.weight)


class Frame:
    """Parts, none empty, brought to common terms and origins. Each origin is the mean of present values."""

    def __init__(self, parts: Sequence[Moments]) -> None:
        self._parts = parts
        self.rows = sum(part.rows for part in parts)
        self.counts = np.array([part.weight for part in parts], np.float64)
        self.weight = float(self.counts.sum())
        self.terms, self.numeric = parts[0].terms, parts[0].numeric
        self._places: list[Ints] | None = None
        layout = self.terms.tobytes()
        if all(part.terms.tobytes() == layout for part in parts):
            origins = np.array([part.origin for part in parts])
            means = np.array([part.mean for part in parts])
        else:
            origins, means = self._unite()
        self.presences = (self.terms & 1).nonzero()[0]
        shares = self.counts / self.weight
        if len(self.presences):
            means = self._shift_with_gaps(origins, means)
        else:
            self.origin = origins[0] + shares @ (origins - origins[0] + means)
            means += origins - self.origin
        self.mean: Floats = means[0] + shares @ (means - means[0])
        self.offsets: Floats = means - self.mean  # of each part's mean from the whole's

    def _unite(self) -> tuple[Floats, Floats]:
        every = np.concatenate([part.terms for part in self._parts])
        holders = np.bincount(every, minlength=every.max() + 2)
        numeric = np.zeros(len(holders), np.bool_)
        numeric[every] = np.concatenate([part.numeric for part in self._parts])
        lacking = np.flatnonzero(numeric & (holders < len(self._parts))) | 1
        holders[lacking], numeric[lacking] = 1, True
        self.terms = holders.nonzero()[0]
        self.numeric = numeric[self.terms]
        place_of = np.cumsum(holders > 0) - 1
        self._places = [np.append(place_of[part.terms], len(self.terms)) for part in self._parts]
        origins, means = np.zeros((2, len(self._parts), len(self.terms) + 1))
        for k, (part, places) in enumerate(zip(self._parts, self._places, strict=True)):
            # A value that the part holds is present in all its rows, unless it says otherwise next.
            means[k, place_of[part.terms[part.numeric] | 1]] = 1.0
            origins[k, places], means[k, places] = part.origin, part.mean
        return origins, means

    def _shift_with_gaps(self, origins: Floats, means: Floats) -> Floats:
        present = np.ones_like(means)
        present[:, self.presences - 1] = means[:, self.presences]
        base = origins[present.argmax(axis=0), np.arange(means.shape[1])]
        self.origin = base + self.counts @ ((origins - base) * present + means) / (self.counts @ present)
        self.origin[self.presences] = 0.0
        self._shifts = origins - self.origin
        return np.asarray(means + self._shifts * present)

    def add_scatter(self, k: int, out: Floats, kept: Ints | None = None) -> None:
        """Add part `k`'s scatter about its own mean, in the common terms or at the places in `kept`."""
        part = self._parts[k]
        if self._places is None and kept is None and not len(self.presences):
            out += part.scatter
            return
        places = np.arange(len(self.mean)) if self._places is None else self._places[k]
        shifts = np.zeros(len(places))
        if len(values := (part.terms & 1).nonzero()[0] - 1):
            shifts[values] = self._shifts[k, places[values]]
        _add_shifted(
            part.scatter, shifts, places if kept is None else kept[places], out, np.zeros(len(places) + 1)
        )


@kernel
def _add_shifted(scatter: Floats, shifts: Floats, places: Ints, out: Floats, line: Floats) -> None:
    """Each term gains `shifts` times the term after it, which is its presence. A negative place drops it."""
    size = u64(len(places))
    for a in range(size):
        if places[a] < 0:
            continue
        own, following, into = scatter[a], scatter[min(a + u64(1), size - u64(1))], out[places[a]]
        for b in range(size):
            line[b] = own[b] + shifts[a] * following[b]
        for b in range(size):
            if places[b] >= 0:
                into[u64(places[b])] += line[b] + shifts[b] * line[b + u64(1)]
