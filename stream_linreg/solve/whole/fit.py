"""The fit of a sequence of encoded rows. It takes one pass, and keeps the rows only if it must."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, pairwise

import numpy as np

from stream_linreg.arrays import Columns, Floats, Rows
from stream_linreg.errors import InputError, SettingsError
from stream_linreg.linear import Evaluator
from stream_linreg.loss import Loss
from stream_linreg.rows import joined, select, widened
from stream_linreg.settings.model import ModelSettings
from stream_linreg.solve.counts import fit_counts
from stream_linreg.solve.descent import descend
from stream_linreg.solve.problem import Problem
from stream_linreg.solve.qr import Factor, least_squares, refine
from stream_linreg.solve.refit import Fit, Solver, cross_validate
from stream_linreg.solve.ridge import LEAST_PENALTY
from stream_linreg.solve.whole.chunks import between, labelled_chunks
from stream_linreg.solve.whole.digest import Digest
from stream_linreg.solve.whole.result import Curve, Result, Score, score_rows
from stream_linreg.solve.whole.spool import MEMORY_BYTES, Spool

# Rows times features up to which least squares is refined in extended precision, at 16 bytes a number.
_REFINED_NUMBERS = 1 << 20
_SAMPLE_ROWS = 5000


@dataclass(frozen=True)
class Plan:
    settings: ModelSettings
    iterations: int | None = None  # asks for gradient descent in place of `settings.model`
    holdout: float = 0.0
    # By "validation" and "test". They are read after the fitted rows, and hold only those rows' columns.
    held_back: Mapping[str, Iterable[Rows]] = field(default_factory=dict)
    judge: bool = False  # take the held-out error even if λ is given
    sample: bool = False

    @property
    def name(self) -> str:
        return "batch-gd" if self.iterations else self.settings.model

    @property
    def penalty(self) -> float | str:
        return 0.0 if self.name in ("ols", "batch-gd") else self.settings.penalty

    @property
    def searches(self) -> bool:
        """Whether every λ is tried, to choose one or to draw them."""
        return self.penalty == "auto" or (self.sample and self.penalty != 0)


def fit_rows(pieces: Iterable[Rows], columns: Callable[[], Columns], plan: Plan) -> Result:
    """Fit the rows that have a y. `columns` tells the columns of the pieces so far."""
    settings, loss = plan.settings, Loss.of(plan.settings)
    chunks: Iterator[Rows] = labelled_chunks(pieces, columns)
    with Spool[Rows]() as spool:
        total, whole = _keep(chunks, spool, always=bool(plan.holdout or plan.sample or loss.kind))
        fitted = total - math.ceil(round(total * plan.holdout, 6))
        if not fitted:
            raise InputError(
                f"--holdout {plan.holdout:g} leaves none of the {total} rows to fit"
                if total
                else f"nothing to fit: no usable event has a value for {settings.target!r} (see --target)"
            )
        factorise = plan.penalty == 0 and not plan.iterations and not settings.fits_counts
        repeats = _repeats(between(spool, 0, fitted)) if whole else None
        digest = Digest(settings.folds, repeats or (fitted if whole else None), factorise, bool(repeats))
        for chunk in between(spool, 0, fitted) if whole else chain(spool, chunks):
            digest.add(chunk, columns())
        small = whole and fitted * len(columns().names) <= _REFINED_NUMBERS
        if settings.fits_counts:
            result = _solve_counts(digest, spool, columns(), plan)
        else:
            rows = joined(between(spool, 0, fitted), columns()) if small else None
            result = _solve(digest, columns(), plan, rows)

        predict = Evaluator(result.fit.model, columns())
        if settings.log_target:
            result.log_sigma = result.sigma(result.score.rss)
        if loss.kind or (whole and not factorise):
            result.score = score_rows(predict, between(spool, 0, fitted), loss, settings.intercept)
        if plan.holdout:
            result.held_back["test"] = score_rows(predict, between(spool, fitted, total), loss)
        if plan.sample:
            rng = np.random.default_rng(0)
            drawn = (select(c, rng.random(c.size) * fitted < _SAMPLE_ROWS) for c in between(spool, 0, fitted))
            rows = joined(drawn, columns())
            result.sample = rows._replace(y=loss.targets(rows)), loss.inverse_link(predict(rows))
    for name, held in plan.held_back.items():
        result.held_back[name] = score_rows(predict, _held_chunks(name, held, columns()), loss)
    return result


def _keep(chunks: Iterator[Rows], spool: Spool[Rows], always: bool) -> tuple[int, bool]:
    """Spool chunks while they are few, or `always`. Returns their rows, and whether that was all."""
    total = 0
    for chunk in chunks:
        spool.append(chunk)
        total += chunk.size
        if spool.size > MEMORY_BYTES and not always:
            return total, False
    return total, True


def _repeats(chunks: Iterable[Rows]) -> int | None:
    """The sum of the weights, if there are any and all are whole numbers."""
    total, has_weights = 0.0, False
    for chunk in chunks:
        if (chunk.weights != np.floor(chunk.weights)).any():
            return None
        total, has_weights = total + chunk.all_weights.sum(), has_weights or len(chunk.weights) > 0
    return int(total) if has_weights and total < 2**53 else None


def _judge(problem: Problem, plan: Plan) -> str:
    if "validation" in plan.held_back:
        return "the validation file"
    return f"{problem.folds} folds" if problem.can_split else "an estimate without folds"


def _solve_counts(digest: Digest, spool: Spool[Rows], columns: Columns, plan: Plan) -> Result:
    """Its held-out errors are those of Newton's last step: Pearson's, about the fitted counts."""
    settings = plan.settings
    if plan.iterations or plan.judge or "validation" in plan.held_back:
        raise SettingsError("--loss poisson cannot go with --model batch-gd, --degree auto or --validation")

    def fold(first: int, end: int) -> Iterator[Rows]:
        return (widened(chunk, columns) for chunk in between(spool, first, end))

    cuts = sorted({digest.rows * k // settings.folds for k in range(settings.folds + 1)})
    found = fit_counts([partial(fold, *span) for span in pairwise(cuts)], digest.folds(), columns, settings)
    problem, fit, solver = found.problem, found.fit._replace(rows=digest.rows), Solver.of(settings)
    theta = problem.theta(fit.model)[:, None]
    freedom = float(solver.freedom(problem, np.array([fit.penalty / found.curvature]), theta)[0])
    figures = Score(0, 0.0, 0.0, 0.0), freedom, _judge(problem, plan), None, float(problem.products[-1, -1])
    result = Result(plan.name, settings, fit, columns, problem.terms, *figures)
    if not found.converged:
        result.warnings.append("the fit of counts has not converged: give a larger --lambda")
    return result


def _held_chunks(name: str, pieces: Iterable[Rows], columns: Columns) -> Iterator[Rows]:
    chunks = labelled_chunks(pieces, lambda: columns)
    if (first := next(chunks, None)) is None:
        raise InputError(f"the --{name} file has no usable event with a target")
    return chain([first], chunks)


def _solve(digest: Digest, columns: Columns, plan: Plan, rows: Rows | None) -> Result:
    problem = Problem(digest.folds(), columns, plan.settings.intercept)
    solver = Solver(0.0) if plan.penalty == 0 else Solver.of(plan.settings)
    curve = _search(problem, solver, plan, columns) if plan.searches or plan.judge else None
    penalty = float(
        curve.penalties[curve.errors.argmin()] if curve and plan.penalty == "auto" else plan.penalty
    )
    judged_by = _judge(problem, plan)

    def result(problem: Problem, theta: Floats, mean_square: float, freedom: float) -> Result:
        fit = Fit(problem.model(theta), penalty, digest.rows)
        variance = float(problem.products[-1, -1])
        score = Score(digest.rows, problem.size * variance, problem.size * mean_square, problem.size)
        return Result(
            plan.name, plan.settings, fit, columns, problem.terms, score, freedom, judged_by, curve, variance
        )

    if digest.factor:
        return _least_squares(digest.factor, columns, plan, rows, result)
    descent = None
    if plan.iterations:
        alpha = plan.settings.alpha
        descent = descend(problem, None if alpha == "auto" else alpha, plan.iterations)
    theta = descent.theta if descent else solver.solve(problem, penalty)
    weights = np.append(-theta, 1.0)
    freedom = float(solver.freedom(problem, np.array([penalty]), theta[:, None])[0])
    found = result(problem, theta, max(float(weights @ problem.products @ weights), 0.0), freedom)
    if descent:
        found.losses = descent.losses
        if not descent.converged:
            found.warnings.append("descent has not converged: raise --iterations, or use --model ols")
    return found


def _search(problem: Problem, solver: Solver, plan: Plan, columns: Columns) -> Curve:
    """The held-out error at the given λ, and at each one worth trying."""
    penalties = solver.penalties(problem) if plan.searches else np.zeros(0)
    if plan.penalty != "auto":
        penalties = np.union1d(penalties, [max(float(plan.penalty), LEAST_PENALTY)])[::-1].copy()
    path = solver.path(problem.products[None], penalties)[0]
    if "validation" not in plan.held_back:
        return Curve(penalties, cross_validate(problem, solver, penalties), path)
    models = [Evaluator(problem.model(theta), columns) for theta in path.T]
    errors, count = np.zeros(len(models)), 0.0
    for chunk in _held_chunks("validation", plan.held_back["validation"], columns):
        errors += [np.sum(chunk.all_weights * (chunk.y - predict(chunk)) ** 2) for predict in models]
        count += chunk.all_weights.sum()
    return Curve(penalties, errors / count, path)


def _least_squares(
    factor: Factor,
    columns: Columns,
    plan: Plan,
    rows: Rows | None,
    result: Callable[[Problem, Floats, float, float], Result],
) -> Result:
    problem, root = factor.problem(columns, plan.settings.intercept)
    fit = least_squares(problem, root)
    if rows is not None:
        fit = refine(problem, fit, rows)
    found = result(problem, fit.theta, fit.mean_square, fit.spread.shape[1] + problem.intercept)
    names = found.names()
    varying = set(names)
    found.dependent = [name for name, flag in zip(names, fit.dependent, strict=True) if flag]
    found.dependent += [name for name in found.coef() if name not in varying]
    found.stderr = {}
    if (sigma := found.sigma(found.score.rss)) is not None:
        unit = sigma / math.sqrt(problem.size)
        errors = unit * np.linalg.norm(fit.spread, axis=1) / np.abs(problem.scale)
        found.stderr = dict(zip(names, errors.tolist(), strict=True))
        if problem.intercept:
            found.intercept_stderr = unit * math.hypot(1.0, *(problem.means[:-1] @ fit.spread))
    return found
