"""The exact fit of counts, by Newton's method: iteratively reweighted least squares.

The objective is deviance/2n plus the refit's penalty, with log μ linear in the standardised features.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from stream_linreg.arrays import Columns, Floats, LinearModel, Rows
from stream_linreg.linear import Evaluator
from stream_linreg.loss import LEAST_LOG, MAX_LOG
from stream_linreg.settings.model import ModelSettings
from stream_linreg.solve.moments import Moments, merge, summarise
from stream_linreg.solve.problem import Problem
from stream_linreg.solve.refit import Fit, Solver, cross_validate

Folds = Sequence[Callable[[], Iterable[Rows]]]  # each gives its rows as often as it is asked

# The deviance a row that may be left when the steps stop. A scheduled fit is soon stale, so it is rough.
EXACT, ROUGH = 1e-22, 1e-5
MOST_STEPS = 60
LONGEST_MOVE = 30.0  # of log μ that one row asks for; Newton's (y − μ) / μ has no bound
NEAR = 1e-2  # the mean square of a step in log μ, within which the parabolas are good enough to choose λ by
FIRST_PENALTY = 1e-3  # of the mean count, until then


class Parabolas(NamedTuple):
    """The least-squares problem that has the Poisson loss's gradient and curvature at some model."""

    folds: list[Moments]
    loss: float  # Σ μ − y·log μ: half the deviance, less a constant
    surplus: float  # Σ y − μ


class CountFit(NamedTuple):
    fit: Fit
    problem: Problem  # of the last step; its penalties are the fit's over `curvature`
    curvature: float
    converged: bool


def parabolas(folds: Folds, columns: Columns, model: LinearModel | float) -> Parabolas:
    """Given a mean count in place of a model, each row's μ is halfway from that to its own count."""
    predict: Callable[[Rows], Floats] = (
        Evaluator(model, columns)
        if isinstance(model, LinearModel)
        else lambda rows: np.log((rows.y + model) / 2)
    )
    moments, loss, surplus = [], 0.0, 0.0
    for fold in folds:
        parts = []
        for rows in fold():
            linear = np.clip(predict(rows), 2 * LEAST_LOG, MAX_LOG)
            mean, weights = np.exp(linear), rows.all_weights
            curvature = np.maximum(mean, (errors := rows.y - mean) / LONGEST_MOVE)
            loss, surplus = (
                loss + np.sum(weights * (mean - rows.y * linear)),
                surplus + np.sum(weights * errors),
            )
            working = rows._replace(y=linear + errors / curvature, weights=weights * curvature)
            parts.append(summarise(working, columns))
        moments.append(merge(parts))
    return Parabolas([each for each in moments if each.rows], float(loss), float(surplus))


def _padded(model: LinearModel, width: int) -> LinearModel:
    return LinearModel(model.centre, *(np.pad(each, (0, width - len(each))) for each in model[1:]))


def _halfway(old: LinearModel, new: LinearModel) -> LinearModel:
    moved: Floats = old.coef * (new.fill - old.fill)
    centre, missing = (old.centre + moved.sum() + new.centre) / 2, (old.missing - moved + new.missing) / 2
    return LinearModel(float(centre), (old.coef + new.coef) / 2, new.fill, missing)


def fit_counts(
    folds: Folds,
    plain: Sequence[Moments],
    columns: Columns,
    settings: ModelSettings,
    start: Fit | None = None,
    tolerance: float = EXACT,
) -> CountFit:
    """`plain` are the moments of the same rows, with their counts as y. A step that does harm is halved."""
    like, solver, whole = Problem(plain, columns, settings.intercept), Solver.of(settings), merge(plain)
    mean, width = max(float(whole.origin[-1] + whole.mean[-1]), np.exp(LEAST_LOG)), len(columns.names)
    given = 0.0 if settings.model == "ols" else settings.penalty
    is_open = given == "auto"
    penalty = float(given) if given != "auto" else start.penalty if start else FIRST_PENALTY * mean

    model = _padded(start.model, width) if start else None
    found = parabolas(folds, columns, model or mean)
    if model and not found.loss <= like.weight * mean * (1 - np.log(mean)):  # the mean alone does better
        model, found = None, parabolas(folds, columns, mean)
    for _ in range(MOST_STEPS):
        problem = Problem(found.folds, columns, settings.intercept, like)
        curvature = problem.weight / like.weight
        theta, step = solver.solve(problem, penalty / curvature), np.inf
        if model:
            change = theta - problem.theta(model)
            shift = settings.intercept * found.surplus / problem.weight
            step = float(change @ problem.products[:-1, :-1] @ change) + shift * shift
        if is_open and step < NEAR:
            penalties = solver.penalties(problem)
            chosen = float(penalties[cross_validate(problem, solver, penalties).argmin()])
            theta, penalty, step, is_open = solver.solve(problem, chosen), chosen * curvature, np.inf, False
        new = problem.model(theta)
        # Newton's method leaves about the square of its last step.
        if converged := not is_open and step * step * max(curvature, 1.0) < tolerance:
            break
        before = found.loss / like.weight + solver.cost(problem.theta(model), penalty) if model else np.inf
        for _ in range(MOST_STEPS):
            found = parabolas(folds, columns, new)
            after = found.loss / like.weight + solver.cost(problem.theta(new), penalty)
            if model is None and not found.loss <= like.weight * (mean * (1 - np.log(mean)) + mean):
                model = LinearModel(float(np.log(mean)) * settings.intercept, *np.zeros((3, width)))
                before = float(np.exp(model.centre) - mean * model.centre)
            if model is None or step < NEAR**2 or after <= before:
                break
            new = _halfway(model, new)
        model = new
    return CountFit(Fit(new, penalty, like.rows), problem, curvature, converged)
