"""A model fixed at one moment, which any thread may predict with."""

import threading
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, Literal

import numpy as np

from stream_linreg import linear
from stream_linreg.arrays import Block, Floats, LinearModel, Outcome, Rows
from stream_linreg.explain.explainer import Explainer
from stream_linreg.explain.kernel import explain_each
from stream_linreg.features.encoder import Encoder
from stream_linreg.features.listing import Listing
from stream_linreg.features.vocabulary import Vocabulary
from stream_linreg.jit.hooks import Hook
from stream_linreg.monitor.layout import SGD
from stream_linreg.residuals.store import Residuals
from stream_linreg.rows import select
from stream_linreg.series.layout import Series
from stream_linreg.solve.local import LocalModel
from stream_linreg.solve.wild import tame_rows


def describe(name: str, model: LinearModel, vocabulary: Vocabulary, about: dict[str, Any]) -> dict[str, Any]:
    """The content of model.json."""
    settings, listing = vocabulary.settings, Listing(vocabulary)
    named: dict[str, Any] = {"model": name, "target": settings.target, "log_target": settings.log_target}
    named |= {"loss": "poisson"} if settings.loss == "poisson" else {}
    return named | about | listing.describe(model) | listing.counts()


class Predictor:
    """`residuals` give it quantiles, by the errors of the model in that `lane`."""

    def __init__(
        self,
        name: str,
        model: LinearModel,
        vocabulary: Vocabulary,
        about: dict[str, Any],
        residuals: Residuals | None = None,
        lane: int = SGD,
    ) -> None:
        self.name, self.model, self._about, self._lane = name, model, about, lane
        self.encoder = Encoder(vocabulary.settings, vocabulary.copy())
        has_levels = residuals and residuals.levels
        self._residuals = residuals.copy(self.encoder.vocabulary) if residuals and has_levels else None
        self.required: tuple[str, ...] = vocabulary.always_present(about["learned"])
        self._encoding = threading.RLock()

    @cached_property
    def _evaluate(self) -> Callable[[Rows], Floats]:
        return linear.Evaluator(self.model, self.encoder.columns)

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self.encoder)

    @cached_property
    def _models(self) -> linear.Models:
        models = linear.no_models(self.encoder.columns.numeric, self.encoder.columns.dense)
        linear.put(models, self._lane, self.model)
        return models

    def predict(self, block: Block, explain: bool | None = None) -> Outcome:
        """By default the settings say whether to `explain`."""
        with self._encoding:
            rows, y, rejects = self.encoder.encode(block, grow=False)
        centre = self._evaluate(rows)
        centre[list(rejects)] = np.nan
        outcome = Outcome(self.encoder.loss.inverse_link(centre), y, rejects)
        if self.name == "local":
            return outcome
        with self._encoding:
            if self._residuals:
                self._residuals.name(outcome, self._residuals.offer(self._lane, rows, centre))
            if self.encoder.settings.explain if explain is None else explain:
                explain_each(self._explaining(block, rows), self._lane, centre == centre)
                outcome.reasons = self._explainer.reasons([self.name] * 2)
        return outcome

    def _explaining(self, block: Block, rows: Rows, series: Series | None = None) -> Hook:
        self._explainer.begin(len(block))
        learned = np.array([self._about["learned"]], np.int64)
        return self._explainer.hook(self.encoder.cells(block), rows, self._models, learned, None, series)

    def describe_quantiles(self) -> dict[str, Any] | None:
        """All that its quantiles rest on, or None if it has none."""
        return self._residuals.describe(self._lane) if self._residuals else None

    def describe(self) -> dict[str, Any]:
        return describe(self.name, self.model, self.encoder.vocabulary, self._about)

    def weight(self, term: str) -> float | None:
        return Listing(self.encoder.vocabulary).weight(self.model, term)

    def weights(self, terms: Iterable[str]) -> dict[str, Any]:
        """The model's name, and each term's coefficient or None."""
        listing = Listing(self.encoder.vocabulary)
        return {"model": self.name, "terms": {term: listing.weight(self.model, term) for term in terms}}

    def near(self, window: Rows, bandwidth: float | Literal["auto"]) -> float:
        """Predict by locally weighted regression on these rows from now on. Gives the bandwidth."""
        # One wild value would set its feature's scale, and hide all distances along it.
        keep = tame_rows(window, self.encoder.columns)
        local = LocalModel(window if keep is None else select(window, keep), self.encoder.columns, bandwidth)
        self.name, self._evaluate = "local", local.predict
        return local.bandwidth
