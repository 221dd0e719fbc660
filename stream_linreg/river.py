"""The streaming model as a river regressor."""

from typing import Any

import narwhals as nw
from river import base

from stream_linreg.api.online import OnlineRegressor


class Regressor(base.Regressor):  # type: ignore[misc]
    """Linear regression that needs no scaler, encoder or learning rate before it.

    Keywords are those of `OnlineRegressor`. `model` is that object, with the coefficients and the report.

    >>> from river import datasets, evaluate, metrics
    >>> evaluate.progressive_val_score(datasets.TrumpApproval(), Regressor(), metrics.MAE()).get() < 1
    True
    """

    def __init__(self, **settings: Any) -> None:
        self.settings = settings  # river clones an estimator from the attribute of this name
        self.model = OnlineRegressor(**settings)

    def learn_one(self, x: dict[Any, Any], y: float, w: float | None = None) -> None:
        self.model.learn_one(x, y, w)

    def predict_one(self, x: dict[Any, Any]) -> float:
        return self.model.predict_one(x)

    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        self.model.learn_many(X, y, w)

    def predict_many(self, X: Any) -> Any:
        """A series of the frame's own library, with its index if it has one."""
        frame = nw.from_native(X, eager_only=True)
        name = self.model.settings.target
        series = nw.new_series(name, self.model.predict_many(X), backend=frame.implementation).to_native()
        if (index := nw.maybe_get_index(frame)) is not None:
            series.index = index
        return series
