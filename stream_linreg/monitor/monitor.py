"""The owner of the scores' arrays: figures and saved state out."""

from typing import Any, NamedTuple

import numpy as np

from stream_linreg import linear
from stream_linreg.arrays import Floats, LinearModel
from stream_linreg.features.vocabulary import Vocabulary
from stream_linreg.jit.vector import LANES, aligned_zeros
from stream_linreg.loss import deviances
from stream_linreg.monitor import layout as at
from stream_linreg.monitor import metrics, scoring
from stream_linreg.settings.model import ModelSettings
from stream_linreg.state import State, by_field, set_fields

_DERIVED = ("ring_at", "best", "scored")
_COPIES = {at.FROZEN_SGD: "frozen_sgd", at.FROZEN_REFIT: "frozen_refit", at.REFERENCE: "reference"}
_TALLIED = at.TALLY.names or ()


class Tallies(NamedTuple):
    """A model's scored events, as tables for `metrics`."""

    recent: Floats
    lifetime: Floats
    frozen: Floats


class Monitor:
    def __init__(self, settings: ModelSettings, vocabulary: Vocabulary) -> None:
        self._vocabulary, self._has_counts = vocabulary, settings.loss == "poisson"
        self.scores = at.Scores(
            head=np.zeros(1, at.HEAD),
            ring=aligned_zeros(settings.rolling * LANES, np.float64).reshape(-1, LANES),
            weights=np.ones(settings.rolling),
            tallies=aligned_zeros(at.CLOSED_SPANS + at.FROZEN_SPANS, at.TALLY),
            fixed=linear.no_models(vocabulary.numeric, vocabulary.dense),
        )
        self.head = self.scores.head[0]
        self.scores.ring[:] = self.head["last_y"] = np.nan
        self.head["best"] = at.REFIT

    def install_refit(self, model: LinearModel, is_new: bool = True) -> None:
        linear.put(self.scores.fixed, at.REFIT, model)
        # A copy made at this very event should hold the new fit, as it holds the newest SGD.
        if is_new and self.head["in_span"] == 0 and self.head["spans"]:
            linear.put(self.scores.fixed, at.FROZEN_REFIT, model)

    def recent(self, lane: int) -> Floats:
        """The last predictions of a model, or the targets, oldest first."""
        return np.roll(self.scores.ring[:, lane], -self.head["ring_at"])

    def tallies(self, lane: int) -> Tallies:
        def table(first: int, end: int, lane: int) -> Floats:
            return np.stack([self.scores.tallies[name][first:end, lane] for name in _TALLIED], axis=1)

        spans = at.FROZEN_SPANS * (lane <= at.REFIT)
        frozen = table(at.CLOSED_SPANS, at.CLOSED_SPANS + spans, (lane + at.FROZEN) % LANES)
        recent = metrics.tally(self.recent(at.TARGET), self.recent(lane), self._recent_weights())
        return Tallies(recent, table(0, at.CLOSED_SPANS, lane), frozen)

    def _recent_weights(self) -> Floats:
        return np.roll(self.scores.weights, -self.head["ring_at"])

    def figures(self, lane: int) -> dict[str, Any]:
        figures = metrics.figures(*self.tallies(lane)) | {"scored": int(self.head["scored"][lane])}
        if self._has_counts:
            means = self.recent(lane)
            losses, weights = deviances(self.recent(at.TARGET), means), self._recent_weights()
            is_scored = means == means
            mean = np.average(losses[is_scored], weights=weights[is_scored]) if is_scored.any() else None
            figures["deviance"] = metrics.finite(mean)
        return figures

    @property
    def scored(self) -> int:
        return int(self.head["scored"][at.SERVED])

    def state(self) -> State:
        scores, width = self.scores, self._vocabulary.width
        arrays = by_field("head", scores.head, *_DERIVED)
        arrays["targets"], arrays["weights"] = self.recent(at.TARGET), self._recent_weights()
        for lane, model in enumerate(at.MODELS):
            arrays[f"{model}.recent"], arrays[f"{model}.scored"] = (
                self.recent(lane),
                self.head["scored"][[lane]],
            )
            arrays |= {f"{model}.{name}": scores.tallies[name][:, lane].copy() for name in _TALLIED}
        for lane, model in _COPIES.items():
            arrays[f"{model}.base"] = scores.fixed.base[[lane]]
            for name in ("coef", "fill", "missing"):
                arrays[f"{model}.{name}"] = getattr(scores.fixed, name)[:width, lane].copy()
        return State({}, arrays)

    def restore(self, state: State) -> None:
        scores, arrays = self.scores, state.arrays
        set_fields("head", scores.head, arrays, *_DERIVED)
        kept = min(len(arrays["targets"]), len(scores.ring))
        scores.ring[-kept:, at.TARGET], scores.weights[-kept:] = (
            arrays["targets"][-kept:],
            arrays["weights"][-kept:],
        )
        for lane, model in enumerate(at.MODELS):
            scores.ring[-kept:, lane] = arrays[f"{model}.recent"][-kept:]
            self.head["scored"][[lane]] = arrays[f"{model}.scored"]
            for name in _TALLIED:
                scores.tallies[name][:, lane] = arrays[f"{model}.{name}"]
        for lane, model in _COPIES.items():
            if f"{model}.base" in arrays:  # format 1 has no reference
                scores.fixed.base[[lane]] = arrays[f"{model}.base"]
                for name in ("coef", "fill", "missing"):
                    getattr(scores.fixed, name)[: self._vocabulary.width, lane] = arrays[f"{model}.{name}"]
        scoring.choose_best(scores)
