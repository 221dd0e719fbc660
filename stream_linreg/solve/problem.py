"""Moments restated on standardised features, and the way back to the user's units."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from stream_linreg.arrays import Columns, Floats, Ints, LinearModel, Rows
from stream_linreg.jit import kernel
from stream_linreg.jit.words import u64
from stream_linreg.solve.gram import term_matrix
from stream_linreg.solve.moments import Frame, Moments

# Folds are solved together while their matrices hold no more numbers than this.
_BATCH_NUMBERS = 1 << 18
# Of the weight, that must lie outside the heaviest fold. With less, the others are lost in rounding.
_LEAST_REST = 1e-6


class Split(NamedTuple):
    """Several ways to split rows into fitted and held-out ones, along the first axis. y is the last term."""

    fitted: Floats  # mean products of the fitted rows, about their mean if there is an intercept
    held: Floats  # sums of products of the held-out rows, about the same point


@kernel
def _hold_out(
    whole: Floats,
    rows: float,
    count: float,
    away: float,
    unit: Floats,
    offset: Floats,
    fitted: Floats,
    held: Floats,
) -> None:
    """Fill in the `Split` that holds out one fold. On entry, `held` is that fold's scatter."""
    share = 1.0 / (rows - count)
    for a in range(u64(len(unit))):
        for b in range(u64(len(unit))):
            own, between = held[a, b] * unit[a] * unit[b], offset[a] * offset[b] * (count * away)
            fitted[a, b], held[a, b] = (rows * whole[a, b] - own - between) * share, own + between * away


class Problem:
    """The least-squares problem of some folds' rows, none of them empty.

    Its features are the terms that vary, each over its population deviation, with missing values filled by
    the mean and presence turned into an indicator of absence. Without an intercept they are not centred.
    With a problem that it is `like`, of the same rows under other weights, the deviations are that one's.
    """

    def __init__(
        self, folds: Sequence[Moments], columns: Columns, intercept: bool, like: "Problem | None" = None
    ) -> None:
        frame = self._frame = Frame(folds)
        self.rows, self.weight, self.folds = frame.rows, frame.weight, len(folds)
        self.size = max(
            self.weight, self.rows
        )  # observations: a weight counts rows, unless they sum to fewer
        self.can_split = frame.counts.max() < (1 - _LEAST_REST) * self.weight
        self.intercept, self._columns = intercept, columns
        scatter = (frame.offsets.T * frame.counts) @ frame.offsets
        for k in range(len(folds)):
            frame.add_scatter(k, scatter)
        deviation = np.sqrt(np.maximum(scatter.diagonal(), 0.0) / self.weight)
        self._level = frame.origin + frame.mean  # each term's mean; a presence's is less 1
        self._level[frame.presences] -= 1.0
        if not intercept:
            deviation = np.where(deviation > 0, deviation, np.abs(self._level))
        deviation[frame.presences] *= -1.0
        deviation[-1] = 1.0
        deviation[:-1] *= columns.live[frame.terms >> 1]
        if like:
            by_term = np.zeros(2 * len(columns.names))
            by_term[like.terms] = like.scale
            deviation[:-1] = by_term[frame.terms]
        self._used = deviation.nonzero()[0]
        self._unit = 1.0 / deviation[self._used]
        self.terms: Ints = frame.terms[self._used[:-1]]
        self.scale: Floats = deviation[self._used[:-1]]
        self.products = self._standardise(scatter) / self.weight  # mean products of the features and y
        self.means: Floats = self._level[self._used] * self._unit  # their means before centring
        if not intercept:
            self.products += self.means[:, None] * self.means

    def _standardise(self, scatter: Floats) -> Floats:
        if len(self._used) < scatter.shape[-1]:
            scatter = scatter.take(self._used, axis=-2).take(self._used, axis=-1)
        scatter *= self._unit[:, None]
        scatter *= self._unit
        return scatter

    def features(self, rows: Rows, precision: type = np.float64) -> Floats:
        """The standardised features of any rows, as a matrix."""
        frame, used = self._frame, self._used[:-1]
        # A category that every fitted row had is measured from 1, and is 0, not missing, where absent.
        origin = frame.origin[:-1] * frame.numeric
        matrix = term_matrix(rows, self._columns, self.terms, origin[used].astype(precision))
        matrix -= (frame.origin[:-1] - origin + frame.mean[:-1])[used]
        matrix *= self._unit[:-1]
        return matrix if self.intercept else matrix + self.means[:-1]

    def root(self, factor: Floats, origin: Floats) -> Floats:
        """A matrix F with FᵀF = `products`, given one for the only fold's scatter, and that fold's origin."""
        presences = self._frame.presences
        factor = factor.copy()
        factor[:, presences - 1] += (origin - self._frame.origin)[presences - 1] * factor[:, presences]
        factor = factor[:, self._used] * (self._unit / np.sqrt(self.weight))
        return factor if self.intercept else np.vstack((self.means, factor))

    def splits(self) -> Iterator[Split]:
        """Each fold held out in turn. All keep the whole's scale, so a rare category cannot blow up.

        A split is valid until the next.
        """
        frame = self._frame
        size = len(self._used)
        step = max(_BATCH_NUMBERS // size**2, 1)
        kept = np.full(len(frame.mean), -1)
        kept[self._used] = np.arange(size)
        offsets = (frame.offsets + (0.0 if self.intercept else self._level)).take(
            self._used, axis=1
        ) * self._unit
        room = np.empty((2, min(step, self.folds), size, size))
        for first in range(0, self.folds, step):
            fitted, held = room[:, : self.folds - first]
            held.fill(0.0)
            for k, (rest, own) in enumerate(zip(fitted, held, strict=True), first):
                frame.add_scatter(k, own, kept)
                # Leaving a fold out moves the mean away from it by this factor.
                count = float(frame.counts[k])
                away = self.weight / (self.weight - count) if self.intercept else 1.0
                _hold_out(self.products, self.weight, count, away, self._unit, offsets[k], rest, own)
            yield Split(fitted, held)

    def theta(self, model: LinearModel) -> Floats:
        """A model's coefficients on the standardised features."""
        columns = self.terms >> 1
        return np.asarray(np.where(self.terms & 1, -model.missing[columns], model.coef[columns]) * self.scale)

    def model(self, theta: Floats) -> LinearModel:
        """The model whose coefficients on the standardised features are `theta`."""
        frame = self._frame
        slopes = np.zeros(len(frame.terms))
        slopes[self._used[:-1]] = theta * self._unit[:-1]
        by_term = np.zeros((2, 2 * len(self._columns.names)))
        by_term[0, frame.terms] = slopes
        by_term[1, frame.terms] = fill_by_term = frame.origin[:-1] * frame.numeric
        coef, fill, missing = by_term[0, ::2].copy(), by_term[1, ::2].copy(), 0.0 - by_term[0, 1::2]
        if not self.intercept:
            return LinearModel(float(np.sum(coef * fill)), coef, fill, missing)
        from_fill = (frame.origin[:-1] - fill_by_term) + frame.mean[:-1]
        from_fill[frame.presences] -= 1.0
        return LinearModel(float(self._level[-1] - slopes @ from_fill), coef, fill, missing)
