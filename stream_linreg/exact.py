"""The exact fits on arrays, by the solvers of `stream-linreg fit`.

`X` has a row for each observation, and may be a SciPy sparse matrix. NaN in it is missing: it counts as its
column's mean and gains an indicator.

Penalised fits minimise RSS/2n + λ·(R·‖θ‖₁ + (1 − R)/2·‖θ‖²) on standardised features.
`sample_weight` counts each row as that many.
Coefficients are always in the data's own units, and inputs are never written to.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from stream_linreg import limits
from stream_linreg.arrays import NO_FLOATS, Columns, Floats, Rows
from stream_linreg.errors import InputError, SettingsError
from stream_linreg.features.weights import read_sample_weight
from stream_linreg.formats.python.sparse import as_csr
from stream_linreg.linear import Evaluator
from stream_linreg.loss import Loss
from stream_linreg.rows import joined
from stream_linreg.settings.fit import DEFAULT_ITERATIONS
from stream_linreg.settings.model import ModelSettings, Positive
from stream_linreg.solve.local import LocalModel
from stream_linreg.solve.whole.fit import Plan, fit_rows

__all__ = ["ExactFit", "batch_gd", "elastic_net", "lasso", "local_regression", "ols", "poisson", "ridge"]

Auto = float | Literal["auto"]

_PIECE_CELLS = 1 << 21  # of a matrix, copied or made dense at once


@dataclass(frozen=True)
class ExactFit:
    """A fitted line. `report` is what `fit --json` prints, with the columns named x0, x1, ..."""

    intercept: float
    coef: Floats
    stderr: Floats | None  # least squares only; NaN where undefined
    penalty: float
    r2: float | None
    sigma: float | None
    report: dict[str, Any] = field(repr=False)
    _evaluate: Evaluator = field(repr=False)
    _loss: Loss = field(repr=False)

    def predict(self, X: ArrayLike) -> Floats:
        parts = map(self._evaluate, _queries(X, "X", len(self.coef)))
        return self._loss.inverse_link(np.concatenate([np.empty(0), *parts]))


def ols(
    X: ArrayLike, y: ArrayLike, *, intercept: bool = True, sample_weight: ArrayLike | None = None
) -> ExactFit:
    """Least squares by QR. If columns are dependent, the solution of least norm.

    >>> fit = ols([[0], [1], [2], [3]], [1, 3, 5, 8])
    >>> round(fit.intercept, 6), fit.coef.round(6), fit.stderr.round(3)
    (0.8, array([2.3]), array([0.173]))
    >>> fit.predict([[10]]).round(6)
    array([23.8])
    """
    return _fit(X, y, sample_weight, Plan(_settings(model="ols", intercept=intercept)))


def ridge(
    X: ArrayLike,
    y: ArrayLike,
    penalty: Auto = "auto",
    *,
    folds: int = 5,
    intercept: bool = True,
    sample_weight: ArrayLike | None = None,
) -> ExactFit:
    """Shrinks every coefficient. `penalty` is λ; "auto" cross-validates it over contiguous folds.

    >>> ridge([[0], [1], [2], [3]], [1, 3, 5, 7], penalty=1).coef.round(6)
    array([1.])
    """
    return _fit(
        X, y, sample_weight, Plan(_settings(model="ridge", penalty=penalty, folds=folds, intercept=intercept))
    )


def lasso(
    X: ArrayLike,
    y: ArrayLike,
    penalty: Auto = "auto",
    *,
    folds: int = 5,
    intercept: bool = True,
    sample_weight: ArrayLike | None = None,
) -> ExactFit:
    """Sets the coefficients of weak features to exactly 0.

    >>> lasso([[0, 1], [1, 0], [2, 0], [3, 1]], [1, 3, 5, 7.1], penalty=0.1).report["selected"]
    ['x0']
    """
    return _fit(
        X, y, sample_weight, Plan(_settings(model="lasso", penalty=penalty, folds=folds, intercept=intercept))
    )


def elastic_net(
    X: ArrayLike,
    y: ArrayLike,
    penalty: Auto = "auto",
    *,
    l1_ratio: float = 0.5,
    folds: int = 5,
    intercept: bool = True,
    sample_weight: ArrayLike | None = None,
) -> ExactFit:
    """Selects like the lasso, but shares weight among correlated features. `l1_ratio` is R.

    >>> elastic_net([[0, 0], [1, 1], [2, 2], [3, 3]], [1, 3, 5, 7], penalty=0.1).coef.round(3)
    array([0.954, 0.954])
    """
    chosen = _settings(
        model="elastic-net", penalty=penalty, l1_ratio=l1_ratio, folds=folds, intercept=intercept
    )
    return _fit(X, y, sample_weight, Plan(chosen))


def poisson(
    X: ArrayLike,
    y: ArrayLike,
    penalty: Auto = "auto",
    *,
    folds: int = 5,
    intercept: bool = True,
    sample_weight: ArrayLike | None = None,
) -> ExactFit:
    """Ridge for counts: the deviance takes the place of RSS, and the line is of the mean count's logarithm.

    >>> poisson([[0], [1], [2], [3]], [1, 2, 4, 8], penalty=0).predict([[4]]).round(6)
    array([16.])
    """
    chosen = _settings(loss="poisson", penalty=penalty, folds=folds, intercept=intercept)
    return _fit(X, y, sample_weight, Plan(chosen))


def batch_gd(
    X: ArrayLike,
    y: ArrayLike,
    alpha: Auto = "auto",
    *,
    iterations: int = DEFAULT_ITERATIONS,
    intercept: bool = True,
    sample_weight: ArrayLike | None = None,
) -> ExactFit:
    """Least squares by full-batch gradient descent. `report["loss"]` has the loss by iteration.

    >>> batch_gd([[0], [1], [2], [3]], [1, 3, 5, 8], alpha=0.5).coef.round(6)
    array([2.3])
    """
    if iterations < 1:
        raise SettingsError(f"iterations must be at least 1, not {iterations}")
    return _fit(X, y, sample_weight, Plan(_settings(alpha=alpha, intercept=intercept), iterations))


def local_regression(X: ArrayLike, y: ArrayLike, queries: ArrayLike, bandwidth: Auto = "auto") -> Floats:
    """For each query, the value there of a line fitted under weights exp(−‖z − zᵢ‖² / 2σ²).

    `bandwidth` is σ, in deviations of the features; "auto" picks it on held-out rows.

    >>> x = np.linspace(0, 6, 200)[:, None]
    >>> local_regression(x, np.sin(x[:, 0]), [[1.5], [4.0]]).round(2)
    array([ 1.  , -0.76])
    """
    bandwidth = _checked("bandwidth", bandwidth, Positive | Literal["auto"])
    pieces, columns = _training(X, y, limits.MAX_LOCAL_NUMBERS)
    asked = _queries(queries, "queries", len(columns.names))
    model = LocalModel(joined(pieces, columns), columns, bandwidth)
    return np.concatenate([np.empty(0), *map(model.predict, asked)])


def _checked(name: str, value: Any, kind: Any) -> Any:
    try:
        return msgspec.convert(value.item() if isinstance(value, np.generic) else value, kind)
    except msgspec.ValidationError as error:
        raise SettingsError(f"{name} cannot be {value!r}: {error}") from None


def _settings(**given: Any) -> ModelSettings:
    kinds = {field.name: field.type for field in msgspec.structs.fields(ModelSettings)}
    return ModelSettings(**{name: _checked(name, value, kinds[name]) for name, value in given.items()})


def _fit(X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None, plan: Plan) -> ExactFit:
    (pieces, columns), loss = _training(X, y, sample_weight=sample_weight), Loss.of(plan.settings)
    if (too_low := _numbers(y, "y", 1) <= loss.y_above).any():
        raise InputError(f"y[{too_low.argmax()}] is negative, so it is no count")
    result = fit_rows(pieces, lambda: columns, plan)
    model, report = result.fit.model, result.report()
    stderr = (
        None if result.stderr is None else np.array([result.stderr.get(n, np.nan) for n in columns.names])
    )
    return ExactFit(
        model.intercept,
        model.coef.copy(),
        stderr,
        report["lambda"],
        report["r2"],
        report["sigma"],
        report,
        Evaluator(model, columns),
        loss,
    )


def _numbers(given: ArrayLike, name: str, dimensions: int) -> Floats:
    try:
        if np.iscomplexobj(given):
            raise TypeError("these are complex")
        array = np.asarray(given, np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be an array of real numbers: {error}") from None
    if array.ndim != dimensions:
        shape = "(rows, features)" if dimensions == 2 else "(rows,)"
        raise InputError(f"{name} must have the shape {shape}, not {array.shape}")
    return array


def _usable(array: Floats, name: str, first_row: int = 0) -> Floats:
    if (too_large := np.abs(array) > limits.MAX_MAGNITUDE).any():
        row, *column = np.argwhere(too_large)[0].tolist()
        raise InputError(
            f"{name}{[first_row + row, *column]} is {array[row, *column]}; "
            f"the largest usable size is {limits.MAX_MAGNITUDE:g}"
        )
    return array


def _matrix(given: ArrayLike, name: str) -> Any:
    return _numbers(given, name, 2) if (sparse := as_csr(given)) is None else sparse


def _pieces(x: Any, name: str, y: Floats, weights: Floats = NO_FLOATS) -> Iterator[Rows]:
    step = max(_PIECE_CELLS // max(x.shape[1], 1), 1)
    for first in range(0, len(y), step):
        part = x[first : first + step]
        part = part.copy() if isinstance(part, np.ndarray) else _numbers(part.toarray(), name, 2)
        no_tail = np.zeros(len(part) + 1, np.int64), np.empty(0, np.int32), np.empty(0)
        yield Rows(
            _usable(part, name, first),
            *no_tail,
            *(each[first : first + step].copy() for each in (y, weights)),
        )


def _queries(given: ArrayLike, name: str, width: int) -> Iterator[Rows]:
    x = _matrix(given, name)
    if x.shape[1] != width:
        raise InputError(f"{name} has {x.shape[1]} columns, but the fitted rows had {width}")
    return _pieces(x, name, np.full(x.shape[0], np.nan))


def _training(
    X: ArrayLike, y: ArrayLike, most_dense: float = np.inf, sample_weight: ArrayLike | None = None
) -> tuple[Iterator[Rows], Columns]:
    """`most_dense` bounds the cells of a sparse matrix, for a caller that holds all of its dense form."""
    x, target = _matrix(X, "X"), _usable(_numbers(y, "y", 1), "y")
    size, width = x.shape
    if size != len(target) or not size:
        raise InputError(f"X has {size} rows and y has {len(target)}: they need the same number, at least 1")
    if width > limits.MAX_COLUMNS:
        raise InputError(f"X has {width:,} columns; the limit is {limits.MAX_COLUMNS:,}")
    if not isinstance(x, np.ndarray) and size * width > most_dense:
        raise InputError(f"X would have {size * width:,} cells once dense; the limit is {most_dense:,}")
    if np.isnan(target).any():
        raise InputError(f"y[{np.isnan(target).argmax()}] is NaN: leave out rows that have no target")
    every, names = np.ones(width, np.bool_), [f"x{j}" for j in range(width)]
    weights = NO_FLOATS if sample_weight is None else read_sample_weight(sample_weight, size)
    if len(weights):
        if not weights.any():
            raise InputError("every sample_weight is zero, which leaves nothing to fit")
        target = np.where(weights > 0, target, np.nan)
    return _pieces(x, "X", target, weights), Columns(names, every, every, np.arange(width, dtype=np.int32))
