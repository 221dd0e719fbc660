"""What a fit found."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from stream_linreg.arrays import Columns, Floats, Ints, Rows
from stream_linreg.linear import Evaluator
from stream_linreg.loss import LOG_MEAN, Loss, deviances
from stream_linreg.settings.model import ModelSettings
from stream_linreg.solve.refit import Fit


class Score(NamedTuple):
    rows: int
    tss: float
    rss: float
    size: float  # observations: the sum of the weights, or the rows if those are more
    mae: float | None = None
    deviance: float | None = None  # the mean, of counts

    @property
    def r2(self) -> float | None:
        return 1 - self.rss / self.tss if self.tss else None

    @property
    def rmse(self) -> float:
        return math.sqrt(self.rss / self.size)


class Curve(NamedTuple):
    """The search for λ."""

    penalties: Floats
    errors: Floats  # mean squared, on held-out rows
    path: Floats  # standardised θ by feature and penalty


class Columnless(NamedTuple):
    """Of a field or a cross that has more values than columns."""

    columns: int
    share: float  # of the rows, that hold a value with none


@dataclass
class Result:
    name: str
    settings: ModelSettings
    fit: Fit
    columns: Columns
    terms: Ints  # of the features that vary
    score: Score
    freedom: float  # parameters spent, the intercept among them
    judged_by: str  # what held-out errors were taken on
    curve: Curve | None
    variance: float  # of what was fitted, which may be log y
    stderr: dict[str, float] | None = None
    intercept_stderr: float | None = None
    dependent: list[str] = field(default_factory=list)
    losses: Floats | None = None
    log_sigma: float | None = None
    held_back: dict[str, Score] = field(default_factory=dict)
    degree_errors: dict[int, float] = field(default_factory=dict)
    sample: tuple[Rows, Floats] | None = None  # for the plot: rows with y in its own units, and predictions
    counts: dict[str, int] = field(default_factory=dict)
    columnless: dict[str, Columnless] = field(default_factory=dict)
    columnless_fate: str = ""  # what became of those values
    warnings: list[str] = field(default_factory=list)

    def names(self) -> list[str]:
        """Of the features that vary."""
        return [self.columns.names[term >> 1] + ":missing" * (term & 1) for term in self.terms.tolist()]

    def coef(self) -> dict[str, float]:
        model, gaps = self.fit.model, set((self.terms[self.terms & 1 == 1] >> 1).tolist())
        coef = {}
        for j in np.flatnonzero(self.columns.live).tolist():
            coef[self.columns.names[j]] = float(model.coef[j]) + 0.0
            if j in gaps:
                coef[self.columns.names[j] + ":missing"] = float(model.missing[j])
        return coef

    def selected(self) -> list[str] | None:
        sparse = self.name in ("lasso", "elastic-net")
        return [name for name, value in self.coef().items() if value] if sparse else None

    def penalty_errors(self) -> dict[float, float]:
        """The held-out error at each λ, if several were tried."""
        if self.curve is None or len(self.curve.penalties) < 2:
            return {}
        return dict(zip(self.curve.penalties.tolist(), self.curve.errors.tolist(), strict=True))

    def held_out_error(self) -> float:
        assert self.curve is not None
        return float(self.curve.errors[np.abs(self.curve.penalties - self.fit.penalty).argmin()])

    def sigma(self, rss: float) -> float | None:
        spare = self.score.size - self.freedom
        return math.sqrt(rss / spare) if spare > 0.5 else None

    def report(self) -> dict[str, Any]:
        """The object that `fit --json` prints."""
        model, score, names, coef = self.fit.model, self.score, self.columns.names, self.coef()
        numeric = np.flatnonzero(self.columns.numeric & self.columns.live).tolist()
        report: dict[str, Any] = {
            "model": self.name,
            "rows": score.rows,
            **self.counts,
            "degree": self.settings.degree,
            "intercept": model.intercept,
            "coef": coef,
            "fill": {names[j]: float(model.fill[j]) for j in numeric},
            "lambda": self.fit.penalty,
            "r2": score.r2,
            "tss": score.tss,
            "rss": score.rss,
            "ess": score.tss - score.rss,
            "sigma": self.sigma(score.rss),
        }
        if self.settings.log_target:
            report["log_sigma"] = self.log_sigma
        if score.deviance is not None:
            report["deviance"] = score.deviance
        if self.stderr is not None:
            report["stderr"] = {name: self.stderr.get(name) for name in coef}
            report |= {"intercept_stderr": self.intercept_stderr, "dependent": self.dependent}
        if (selected := self.selected()) is not None:
            report["selected"] = selected
        if errors := self.penalty_errors():
            report["lambdas"] = [{"lambda": penalty, "mse": mse} for penalty, mse in errors.items()]
        if self.degree_errors:
            report["degrees"] = [{"degree": degree, "mse": mse} for degree, mse in self.degree_errors.items()]
        if self.losses is not None:
            report["loss"] = self.losses.tolist()
        if self.columnless:
            report["columnless"] = {name: each._asdict() for name, each in self.columnless.items()}
        for name, held in self.held_back.items():
            report[name] = {"rows": held.rows, "r2": held.r2, "rmse": held.rmse, "mae": held.mae}
            report[name] |= {} if held.deviance is None else {"deviance": held.deviance}
        return report | {"warnings": self.warnings}


def score_rows(predict: Evaluator, chunks: Iterable[Rows], loss: Loss, centred: bool = True) -> Score:
    """A model's errors on the rows, in y's own units."""
    parts, origin = [], None
    for chunk in chunks:
        y, predictions, weights = loss.targets(chunk), loss.inverse_link(predict(chunk)), chunk.all_weights
        errors, count = y - predictions, weights.sum()
        deviance = weights @ deviances(y, predictions) if loss.kind == LOG_MEAN else np.nan
        origin = y[0] * centred if origin is None else origin
        mean = weights @ (y - origin) / count
        sums = (weights @ each for each in ((y - origin - mean) ** 2, errors**2, np.abs(errors)))
        parts.append((len(y), count, mean, *sums, deviance))
    if not parts:
        return Score(0, 0.0, 0.0, 0.0)
    rows, counts, means, within, squares, absolutes, of_counts = np.array(parts).T
    weight = counts.sum()
    size, tss = (
        max(weight, rows.sum()),
        within.sum() + counts @ (means - centred * (counts @ means) / weight) ** 2,
    )
    scaled = float(tss * (size / weight)), float(squares.sum() * (size / weight)), float(size)
    mean_deviance = float(of_counts.sum() / weight) if np.isfinite(of_counts.sum()) else None
    return Score(int(rows.sum()), *scaled, float(absolutes.sum() / weight), mean_deviance)
