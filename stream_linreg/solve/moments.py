"""Centred moments of rows: all that a fit needs of them, in a form that merges."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_linreg.arrays import Flags, Floats, Ints, Rows
from stream_linreg.solve.gram import gram
from stream_linreg.solve.rows import select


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


_EMPTY = Moments(0, np.zeros(0, np.int64), np.zeros(0, np.bool_), np.zeros(1), np.zeros(1), np.zeros((1, 1)))


def summarise(rows: Rows, numeric: Flags, keep: Flags | None = None) -> Moments:
    """The moments of the rows, or of those flagged in `keep`. Every row must have a y."""
    if keep is not None:
        rows = select(rows, keep)
    if not rows.size:
        return _EMPTY
    terms, origin, sums = gram(rows, numeric)
    mean = sums[-1, :-1] / rows.size
    scatter = sums[:-1, :-1] - rows.size * (mean[:, None] * mean)
    return Moments(rows.size, terms, numeric[terms >> 1], origin, mean, scatter)


def reindex(moments: Moments, new_column_of: Ints) -> Moments:
    """The same moments, with column `j` renumbered `new_column_of[j]`; a negative number drops it."""
    terms = 2 * new_column_of[moments.terms >> 1].astype(np.int64) + (moments.terms & 1)
    order = np.argsort(terms)[np.count_nonzero(terms < 0) :]
    with_y = np.append(order, len(terms))
    origin, mean = moments.origin[with_y], moments.mean[with_y]
    scatter = moments.scatter[np.ix_(with_y, with_y)]
    return Moments(moments.rows, terms[order], moments.numeric[order], origin, mean, scatter)


def merge(parts: Sequence[Moments]) -> Moments:
    """The moments of all the parts' rows together, by Chan's rule."""
    parts = [part for part in parts if part.rows]
    if len(parts) < 2:
        return parts[0] if parts else _EMPTY
    frame = Frame(parts)
    scatter = (frame.offsets.T * frame.counts) @ frame.offsets
    for k in range(len(parts)):
        frame.add_scatter(k, scatter)
    return Moments(frame.rows, frame.terms, frame.numeric, frame.origin, frame.mean, scatter)


class Frame:
    """Parts, none empty, brought to common terms and origins. Each origin is the mean of present values."""

    def __init__(self, parts: Sequence[Moments]) -> None:
        self._parts = parts
        self.rows = sum(part.rows for part in parts)
        self.counts = np.array([part.rows for part in parts], np.float64)
        self.terms, self.numeric = parts[0].terms, parts[0].numeric
        self._places: list[Ints] | None = None
        layout = self.terms.tobytes()
        if all(part.terms.tobytes() == layout for part in parts):
            origins = np.array([part.origin for part in parts])
            means = np.array([part.mean for part in parts])
        else:
            origins, means = self._unite()
        self.presences = (self.terms & 1).nonzero()[0]
        shares = self.counts / self.rows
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

    def add_scatter(self, k: int, out: Floats) -> None:
        """Add part `k`'s scatter about its own mean, in the common terms."""
        part = self._parts[k]
        places = None if self._places is None else self._places[k]
        scatter = part.scatter
        if len(self.presences) and len(presences := (part.terms & 1).nonzero()[0]):
            values = presences - 1
            shift = self._shifts[k, values if places is None else places[values]]
            scatter = scatter.copy()
            scatter[values] += shift[:, None] * scatter[presences]
            scatter[:, values] += shift * scatter[:, presences]
        if places is None or len(places) == len(out):
            out += scatter
        else:
            out.reshape(-1)[places[:, None] * len(out) + places] += scatter
