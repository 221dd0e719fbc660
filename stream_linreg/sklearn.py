"""The streaming model as a scikit-learn regressor. Needs `pip install stream-linreg[sklearn]`."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from stream_linreg.api.online import OnlineRegressor, check_serve
from stream_linreg.arrays import Floats
from stream_linreg.errors import InputError
from stream_linreg.features.weights import read_sample_weight
from stream_linreg.formats.python.values import numbered_names
from stream_linreg.settings.model import ModelSettings, Serve
from stream_linreg.solve.schedule import Shape, plan

SMALL_SET = 100  # rows

_NUMBERS: dict[str, Any] = {
    "dtype": (np.float64, np.float32, np.int64, np.uint64),
    "ensure_all_finite": "allow-nan",
    "accept_sparse": "csr",
}


class Regressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Linear regression with `partial_fit`, on unscaled features in which NaN is missing.

    By default it predicts with the refit, a cross-validated ridge, since one pass of SGD over a small or
    sorted data set is a poor model of all of it. `serve="sgd"` follows a drifting stream instead. The other
    parameters are those of `OnlineRegressor`, and `model_` is that object. Columns are named x0, x1, ... in
    `categorical` and `cross`. A category has 0 in `coef_`; its values' weights are `model_.weight`.

    >>> X, y = [[0, 1], [1, 0], [2, 2], [3, 1], [4, 5]], [0, 3, 3, 6, 4]
    >>> fitted = Regressor(model="ols").fit(X, y)
    >>> fitted.coef_.round(6), round(fitted.intercept_, 6)
    (array([ 2., -1.]), 1.0)
    """

    def __init__(
        self,
        *,
        serve: Serve = "refit",
        model: str = "ridge",
        penalty: float | Literal["auto"] = "auto",
        l1_ratio: float = 0.5,
        folds: int = 5,
        window: int | None = None,
        intercept: bool = True,
        alpha: float | Literal["auto"] = "auto",
        power: float = 0.25,
        alpha_min: float = 0.0,
        batch_size: int = 1,
        loss: str = "squared",
        l1: float = 0.0,
        l2: float = 0.0,
        categorical: Sequence[str] = (),
        cross: Sequence[str] = (),
        case_sensitive: bool = False,
        max_levels: int = 2_000_000,
        exact_levels: int | None = None,
    ) -> None:
        self.serve = serve
        self.model = model
        self.penalty = penalty
        self.l1_ratio = l1_ratio
        self.folds = folds
        self.window = window
        self.intercept = intercept
        self.alpha = alpha
        self.power = power
        self.alpha_min = alpha_min
        self.batch_size = batch_size
        self.loss = loss
        self.l1 = l1
        self.l2 = l2
        self.categorical = categorical
        self.cross = cross
        self.case_sensitive = case_sensitive
        self.max_levels = max_levels
        self.exact_levels = exact_levels

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Start afresh. Unless `window` is set, it is made long enough for all the rows.

        Folds of a few rows would choose λ by the luck of their order, so a small set is judged without folds.
        """
        return self._learn(X, y, sample_weight, afresh=True, whole=True)

    def partial_fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Parameters that `set_params` has changed since the last call apply from here on."""
        return self._learn(X, y, sample_weight, afresh=not hasattr(self, "model_"), whole=False)

    def predict(self, X: ArrayLike) -> Floats:
        check_is_fitted(self, "model_")
        return self.model_.predict_many(validate_data(self, X, reset=False, **_NUMBERS), serve=self.serve)

    @property
    def coef_(self) -> Floats:
        coef = self._served()["coef"]
        return np.array([coef.get(name, 0.0) for name in numbered_names(self.n_features_in_)])

    @property
    def intercept_(self) -> float:
        return float(self._served()["intercept"])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.target_tags.positive_only = self.loss == "poisson"
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _served(self) -> dict[str, Any]:
        check_is_fitted(self, "model_")
        return self.model_.describe(self.serve)

    def _learn(self, X: Any, y: Any, sample_weight: Any, afresh: bool, whole: bool) -> Self:
        before = dict(vars(self))
        try:
            params = self.get_params()
            check_serve(params.pop("serve"))
            X, y = validate_data(self, X, y, reset=afresh, y_numeric=True, **_NUMBERS)
            weights = None if sample_weight is None else read_sample_weight(sample_weight, len(y))
            if afresh and weights is not None and not weights.any():
                raise InputError("every sample_weight is zero, which leaves nothing to fit")
            if afresh:
                settings = dict(params)
                size = len(y) if weights is None else max(weights.sum(), np.count_nonzero(weights))
                if whole and size < SMALL_SET and self.folds == ModelSettings().folds:
                    settings["folds"] = 1
                rows, width = X.shape
                if (
                    whole
                    and self.window is None
                    and rows > plan(ModelSettings(), Shape(width, width, width)).window
                ):
                    settings["window"] = rows
                self.model_: OnlineRegressor = OnlineRegressor(**settings)
            elif changes := {name: new for name, new in params.items() if new != self._fitted_with[name]}:
                self.model_ = self.model_.replace(**changes)
            self._fitted_with: dict[str, Any] = params
            self.model_.learn_many(X, y, weights)
        except BaseException:
            self.__dict__ = before
            raise
        return self
