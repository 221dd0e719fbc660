"""A model fixed at one moment, which any thread may predict with."""

import threading
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, Literal

import numpy as np

from stream_linreg.arrays import Block, Floats, LinearModel, Outcome, Rows
from stream_linreg.features.encoder import Encoder
from stream_linreg.features.listing import Listing
from stream_linreg.features.vocabulary import Vocabulary
from stream_linreg.linear import Evaluator
from stream_linreg.rows import select
from stream_linreg.solve.local import LocalModel
from stream_linreg.solve.wild import tame_rows


def describe(name: str, model: LinearModel, vocabulary: Vocabulary, about: dict[str, Any]) -> dict[str, Any]:
    """The content of model.json."""
    settings, listing = vocabulary.settings, Listing(vocabulary)
    named = {"model": name, "target": settings.target, "log_target": settings.log_target}
    return named | about | listing.describe(model) | listing.counts()


class Predictor:
    def __init__(
        self, name: str, model: LinearModel, vocabulary: Vocabulary, half_width: float, about: dict[str, Any]
    ) -> None:
        self.name, self.model, self._half_width, self._about = name, model, half_width, about
        self.encoder = Encoder(vocabulary.settings, vocabulary.copy())
        self.required: tuple[str, ...] = vocabulary.always_present(about["learned"])
        self._encoding = threading.RLock()

    @cached_property
    def _evaluate(self) -> Callable[[Rows], Floats]:
        return Evaluator(self.model, self.encoder.columns)

    def predict(self, block: Block) -> Outcome:
        with self._encoding:
            rows, y, rejects = self.encoder.encode(block, grow=False)
        centre, in_units = self._evaluate(rows), self.encoder.loss.inverse_link
        centre[list(rejects)] = np.nan
        outcome = Outcome(in_units(centre), y, rejects)
        if self.encoder.settings.interval and self.name != "local":
            outcome.low, outcome.high = (
                in_units(centre - self._half_width),
                in_units(centre + self._half_width),
            )
        return outcome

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
