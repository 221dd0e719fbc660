"""Least squares by a streaming QR factorisation, since forming XᵀX would square the condition number."""

from typing import NamedTuple

import numpy as np

from stream_linreg.arrays import Columns, Flags, Floats, Ints, Rows
from stream_linreg.rows import survey
from stream_linreg.solve.gram import term_matrix
from stream_linreg.solve.moments import Moments, with_copies
from stream_linreg.solve.problem import Problem
from stream_linreg.solve.ridge import dependent, least_norm

_BLOCK_ROWS = 1024
# A combination of standardised features that varies no more than rounding would is an exact dependence.
# Rounding has a floor, and grows with the number of rows and with a feature's level.
_ROUNDING = 1e-11
_ROUNDING_A_ROW = 2e-16
_ROUNDING_OF_LEVEL = 1e-15
_REFINEMENTS = 2


class Factor:
    """The triangle R of the matrix [1, terms, y] of all rows so far. New terms may come at any time."""

    def __init__(self) -> None:
        self._rows, self._weight = 0, 0.0
        self._terms: Ints = np.zeros(0, np.int64)
        self._numeric: Flags = np.zeros(0, np.bool_)
        self._origin: Floats = np.zeros(1)
        self._triangle: Floats = np.zeros((0, 2))

    def copy_columns(self, copies: list[tuple[int, int]]) -> None:
        self._terms, order = with_copies(self._terms, copies)
        self._numeric, self._origin = self._numeric[order], self._origin[[*order, -1]]
        self._triangle = self._triangle[:, [0, *(order + 1), -1]]

    def add(self, rows: Rows, columns: Columns) -> None:
        self._widen(rows, columns)
        step = max(_BLOCK_ROWS, 2 * len(self._terms))
        for first in range(0, rows.size, step):
            block = rows.cut(first, first + step)
            stack = np.empty((block.size + len(self._triangle), len(self._terms) + 2), order="F")
            # The triangle goes last, since sums that began with its large numbers would round with a bias.
            new, stack[block.size :] = stack[: block.size], self._triangle
            new[:, 0] = 1.0
            new[:, 1:-1] = term_matrix(block, columns, self._terms, self._origin[:-1])
            new[:, -1] = block.y - self._origin[-1]
            if len(block.weights):
                new *= np.sqrt(block.weights)[:, None]
            self._triangle = np.asarray(np.linalg.qr(stack, mode="r"))
        self._rows, self._weight = self._rows + rows.size, self._weight + float(rows.all_weights.sum())

    def _widen(self, rows: Rows, columns: Columns) -> None:
        (count, first, *_), numeric = survey(rows, columns), columns.numeric
        known = np.zeros((len(numeric), 2), np.bool_)
        known.flat[self._terms] = True
        used = known[:, 0] | (count > 0)
        lacking = (count < rows.size) | known[:, 1] | (~known[:, 0] & (self._rows > 0))
        terms = np.flatnonzero(np.column_stack((used, used & numeric & lacking)))
        if self._rows and len(terms) == len(self._terms):
            return
        # A value that the column really has, so that a constant one becomes exactly 0.
        origin = np.zeros((len(numeric), 2))
        origin[:, 0] = first * numeric
        origin.flat[self._terms] = self._origin[:-1]
        triangle = np.zeros((len(self._triangle), len(terms) + 2))
        # A column that has its first gap now was present in all earlier rows.
        triangle[:, 1:-1] = self._triangle[:, :1] * (known[terms >> 1, 0] & (terms & 1 == 1))
        triangle[:, [0, *(np.searchsorted(terms, self._terms) + 1), -1]] = self._triangle
        self._origin = np.append(origin.flat[terms], self._origin[-1] if self._rows else rows.y[0])
        self._terms, self._numeric, self._triangle = terms, numeric[terms >> 1], triangle

    def problem(self, columns: Columns, intercept: bool) -> tuple[Problem, Floats]:
        """The rows' problem, and a matrix F with FᵀF equal to its products."""
        mean, centred = self._triangle[0, 1:] / self._triangle[0, 0], self._triangle[1:, 1:].copy()
        # A category that every row has is constant, though rounding leaves it a trace of variance.
        always = np.append(~self._numeric, False) & (np.abs(mean - 1) < 0.5 / max(self._rows, self._weight))
        centred[:, always] = 0.0
        scatter = centred.T @ centred
        moments = Moments(self._rows, self._terms, self._numeric, self._origin, mean, scatter, self._weight)
        problem = Problem([moments], columns, intercept)
        return problem, problem.root(centred, self._origin)


class LeastSquares(NamedTuple):
    theta: Floats
    spread: Floats  # θ's covariance is σ²/n times spread·spreadᵀ; it has a column for each unit of rank
    dependent: Flags
    mean_square: float  # of the residuals


def least_squares(problem: Problem, root: Floats) -> LeastSquares:
    """The fit, of least norm in the features' own units if they are dependent."""
    features, y = root[:, :-1], root[:, -1]
    noise = _ROUNDING + _ROUNDING_A_ROW * problem.rows + _ROUNDING_OF_LEVEL * np.abs(problem.means[:-1])
    left, singular, right = np.linalg.svd(features / noise)
    rank = np.count_nonzero(singular > 1)
    null = right[rank:].T
    spread = least_norm(right[:rank].T / singular[:rank], null, problem.scale * noise) / noise[:, None]
    along = left.T @ y
    return LeastSquares(spread @ along[:rank], spread, dependent(null), float(along[rank:] @ along[rank:]))


def refine(problem: Problem, fit: LeastSquares, rows: Rows) -> LeastSquares:
    """Iterative refinement, with the residuals of all the rows in extended precision."""
    features, y = problem.features(rows, np.longdouble), rows.y.astype(np.longdouble)
    weights = rows.all_weights.astype(np.longdouble)
    weights /= weights.mean()
    if problem.intercept:
        features, y = features - weights @ features / rows.size, y - weights @ y / rows.size
    if len(rows.weights):
        roots = np.sqrt(weights)
        features, y = features * roots[:, None], y * roots
    theta = fit.theta.astype(np.longdouble)
    for _ in range(_REFINEMENTS):
        theta += fit.spread @ ((y - features @ theta) @ features @ fit.spread) / rows.size
    mean_square = float(np.mean((y - features @ theta) ** 2))
    return fit._replace(theta=theta.astype(np.float64), mean_square=mean_square)
