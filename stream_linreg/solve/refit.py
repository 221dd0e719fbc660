"""One fit from moments, with λ given or chosen by cross-validation.

The objective is RSS/2n + λ·(R·‖θ‖₁ + (1 − R)/2·‖θ‖²) on standardised features, intercept unpenalised.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_linreg.arrays import Columns, Floats, LinearModel
from stream_linreg.settings.model import ModelSettings
from stream_linreg.solve.lasso import lasso, lasso_path, lasso_penalties
from stream_linreg.solve.moments import Moments
from stream_linreg.solve.problem import Problem
from stream_linreg.solve.ridge import PENALTIES, RANK_TOLERANCE, ridge, ridge_path

_ROUNDING = 1e-13  # of y's variance: smaller errors differ by rounding alone, which must not choose λ


class Fit(NamedTuple):
    model: LinearModel
    penalty: float
    rows: int


class Solver(NamedTuple):
    """Ridge, lasso and the elastic net behind one face."""

    l1_ratio: float

    @classmethod
    def of(cls, settings: ModelSettings) -> "Solver":
        return cls({"lasso": 1.0, "elastic-net": float(settings.l1_ratio)}.get(settings.model, 0.0))

    def penalties(self, problem: Problem) -> Floats:
        """The values of λ worth trying, largest first."""
        return lasso_penalties(problem.products, self.l1_ratio) if self.l1_ratio else PENALTIES

    def path(self, products: Floats, penalties: Floats) -> Floats:
        """θ by problem, feature and penalty, for a stack of problems."""
        if self.l1_ratio:
            return lasso_path(products, penalties, self.l1_ratio)
        return ridge_path(products, penalties)

    def solve(self, problem: Problem, penalty: float) -> Floats:
        if self.l1_ratio and penalty:
            return lasso(problem.products, penalty, self.l1_ratio)
        return ridge(problem.products, penalty, problem.scale)

    def cost(self, theta: Floats, penalty: float) -> float:
        return float(
            penalty * (self.l1_ratio * np.abs(theta).sum() + (1 - self.l1_ratio) / 2 * theta @ theta)
        )

    def freedom(self, problem: Problem, penalties: Floats, path: Floats) -> Floats:
        """The effective number of parameters at each penalty, given θ by feature and penalty."""
        spectrum = np.linalg.eigvalsh(problem.products[:-1, :-1])
        spectrum = spectrum[spectrum > RANK_TOLERANCE * spectrum.max(initial=0.0), None]
        count = (spectrum / (spectrum + penalties * (1 - self.l1_ratio))).sum(axis=0)
        if self.l1_ratio:
            count = np.minimum(count, np.count_nonzero(path, axis=0))
        return np.asarray(count + problem.intercept)


def fit_moments(folds: Sequence[Moments], columns: Columns, settings: ModelSettings) -> Fit:
    """Fit `settings.model` to the rows of all the folds. With no rows the model predicts 0."""
    folds = [fold for fold in folds if fold.rows]
    given = 0.0 if settings.model == "ols" else settings.penalty
    if not folds:
        zeros = np.zeros((3, len(columns.names)))
        return Fit(LinearModel(0.0, *zeros), 0.0 if given == "auto" else float(given), 0)
    problem, solver = Problem(folds, columns, settings.intercept), Solver.of(settings)
    if given == "auto":
        penalties = solver.penalties(problem)
        penalty = float(penalties[cross_validate(problem, solver, penalties).argmin()])
    else:
        penalty = float(given)
    return Fit(problem.model(solver.solve(problem, penalty)), penalty, problem.rows)


def cross_validate(problem: Problem, solver: Solver, penalties: Floats) -> Floats:
    """For each penalty, the mean squared error on each fold of the fit to the others."""
    if not problem.can_split:
        return _estimate_errors(problem, solver, penalties)
    errors = np.zeros(len(penalties))
    for fitted, held in problem.splits():
        errors += _squared_errors(held, solver.path(fitted, penalties))
    return errors / problem.weight


def _squared_errors(products: Floats, path: Floats) -> Floats:
    cross = products[:, :-1, :-1] @ path - 2.0 * products[:, :-1, -1:]
    return np.asarray(np.maximum(np.einsum("kjp,kjp->p", path, cross) + products[:, -1, -1].sum(), 0.0))


def _estimate_errors(problem: Problem, solver: Solver, penalties: Floats) -> Floats:
    """Generalised cross-validation, for a single fold: the error in the fit, inflated by its freedom."""
    products = problem.products[None]
    path = solver.path(products, penalties)
    spare = problem.size - solver.freedom(problem, penalties, path[0])
    inflation = (problem.size / np.maximum(spare, 0.5)) ** 2
    errors = np.maximum(_squared_errors(products, path), _ROUNDING * problem.products[-1, -1])
    return np.where(spare > 0.5, errors * inflation, np.inf)
