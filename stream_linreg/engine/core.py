"""The engine's face. Its state is a function of the sequence of events alone."""

from contextlib import nullcontext
from typing import Any

import msgspec
import numpy as np

from stream_linreg.arrays import NO_FLOATS, Block, Columns, Floats, LinearModel, Outcome, Rows
from stream_linreg.engine import parts as k
from stream_linreg.engine import report, summary
from stream_linreg.engine.forecasting import SeriesPredictor
from stream_linreg.engine.pipeline import Guard, Pipeline
from stream_linreg.engine.predictor import Predictor, describe
from stream_linreg.engine.resuming import check_settings
from stream_linreg.engine.single import Single
from stream_linreg.errors import SettingsError
from stream_linreg.features.listing import Listing
from stream_linreg.monitor import layout as at
from stream_linreg.monitor import metrics
from stream_linreg.settings.model import ModelSettings, Serve
from stream_linreg.solve.refit import Fit
from stream_linreg.state import State

_SERVED_BY = {"sgd": at.SGD, "refit": at.REFIT, "best": k.BEST, None: k.AUTO}
_FITTED_BY = ("model", "penalty", "l1_ratio", "folds", "window")


class Engine:
    """For one thread. After `step` raises, the state must not be saved.

    `guard` is entered around each piece of work that must not be cut short, which includes all use of BLAS.
    """

    def __init__(self, settings: ModelSettings, guard: Guard = nullcontext) -> None:
        self.settings, self._guard = settings, guard
        self._pipeline = Pipeline(settings, guard)
        self._drifts_told = 0
        self._at_start = 0, 0  # events, and those scored

    # Events

    def step(
        self,
        block: Block,
        serve: Serve | None = "sgd",
        learn: bool = True,
        outside: Floats = NO_FLOATS,
        beside: bool = True,
        whole: bool = False,
        scored: bool = False,
        explain: bool = False,
    ) -> Outcome:
        """Predict each event, score it, then learn it.

        With `serve` None, an event that will never be scored gets the best model, and any other gets SGD.
        `outside` holds predictions that go out, and are scored, in place of this engine's. Refits are solved
        `beside` learning on another thread, or else on this one when they are due. With `whole`, one rejected
        event leaves all the block untaken. `scored` and `explain` ask for those parts of the outcome.
        """
        mode = _SERVED_BY[serve] | k.COUNT | k.LEARN * learn | k.STRICT * whole
        return self._pipeline.run(block, mode | k.KEEP_SCORES * scored | k.EXPLAIN * explain, outside, beside)

    def predict(self, block: Block, explain: bool = False) -> Outcome:
        """SGD's predictions, leaving no trace."""
        return self._pipeline.run(block, at.SGD | k.EXPLAIN * explain, NO_FLOATS, beside=False)

    def check(self, block: Block) -> dict[int, str]:
        """The reason for each event that `step` would reject."""
        return self._pipeline.encoder.screen(self._pipeline.screen(block, weighed=True)[0])[1]

    def single(self, names: tuple[str, ...]) -> Single | None:
        """None for a forecast, or if a `step` has yet to show a name that the settings speak of."""
        is_plain = not self._pipeline.series and not self._pipeline.roles.would_note(names)
        return Single(self._pipeline, names) if is_plain else None

    def attend(self) -> None:
        with self._guard():
            self._pipeline.attend()

    # The refit

    def refit(self, wait: bool = True) -> None:
        """Fit the window as it stands, for `export`, reports and saving. No later `step` is affected."""
        with self._guard():
            self._pipeline.refits.refresh(self._pipeline.vocabulary.columns, wait)

    def rest(self) -> None:
        """Leave no work running on another thread."""
        self._pipeline.refits.stop()

    def adopt(self, fit: Fit) -> None:
        """Start both SGD and the refit from a fit on this engine's columns."""
        self._install(fit)
        self._pipeline.learner.adopt(fit.model)
        self._pipeline.levels.zero_weights()

    def _install(self, fit: Fit | None) -> None:
        pipeline = self._pipeline
        with self._guard():
            pipeline.monitor.install_refit(pipeline.refits.adopt(fit, pipeline.vocabulary.columns).model)
            pipeline.hold()

    # What it knows

    @property
    def counts(self) -> dict[str, int]:
        drifts, alerts = self._pipeline.monitor.head["drifts"], self._pipeline.residuals.head["alerts"]
        return report.counts(self._pipeline) | {"drifts": int(drifts), "alerts": int(alerts)}

    @property
    def labels(self) -> dict[str, int]:
        """The counts of late labels; none if it joins none."""
        return self._pipeline.waiting.counts() if self._pipeline.waiting else {}

    def longest_label_pause(self) -> float:
        return self._pipeline.waiting.longest_pause() if self._pipeline.waiting else 0.0

    @property
    def window_size(self) -> int:
        return self._pipeline.refits.schedule.window

    @property
    def events(self) -> int:
        return int(self._pipeline.counts["events"][0])

    @property
    def learned(self) -> int:
        return report.learned(self._pipeline)

    @property
    def needs_refit(self) -> bool:
        return self.refitted_at != self._pipeline.refits.window.end

    @property
    def troubles(self) -> dict[str, int]:
        """Counts of the levels and keys that were evicted, and of the events that came too late."""
        series = self._pipeline.series
        keys, late = series.head[["evicted", "late"]].tolist() if series else (0, 0)
        return {
            "levels_evicted": int(self._pipeline.levels.head["evicted"]),
            "keys_evicted": keys,
            "late": late,
        }

    @property
    def refitted_at(self) -> int:
        """The rows that the window had taken at the newest fit."""
        return latest.at if (latest := self._pipeline.refits.latest) else 0

    @property
    def rolling_r2(self) -> float | None:
        """The SGD model's, or the forecast's, without the cost of a whole report."""
        return metrics.r2(
            self._pipeline.monitor.tallies(at.SERVED if self._pipeline.series else at.SGD).recent
        )

    def recent_pairs(self, most: int) -> Floats:
        """A row for each of the last scored events: its target, and the prediction that went out."""
        pairs = np.stack([self._pipeline.monitor.recent(lane)[-most:] for lane in (at.TARGET, at.SERVED)], 1)
        return pairs[np.isfinite(pairs).all(axis=1)]

    @property
    def columns(self) -> Columns:
        return self._pipeline.vocabulary.columns

    @property
    def fields(self) -> dict[str, int]:
        """The names of the fields that it has met, each with its number."""
        return self._pipeline.vocabulary.field_index

    def window(self) -> Rows:
        return self._pipeline.refits.window.rows(self.window_size, self.columns)

    def export(self, serve: Serve) -> Predictor:
        """A copy of one model, which any thread may predict with."""
        pipeline, (name, model, lane, about) = self._pipeline, self._chosen(serve)
        if pipeline.series:
            return self.forecaster(copied=True)
        return Predictor(name, model, pipeline.vocabulary, about, pipeline.residuals, lane)

    def forecaster(self, copied: bool = False) -> SeriesPredictor:
        """Unless it is `copied`, it shares the keys' state, and serves only until the next `step`."""
        pipeline, (name, model, _, about) = self._pipeline, self._chosen("best")
        if not pipeline.series:
            raise SettingsError("the model has no --time or --key, so it keeps no history to forecast from")
        shared = pipeline.mix(), refit.model if (refit := report.served_refit(pipeline, "refit")) else None
        return SeriesPredictor(name, model, pipeline.series, shared, pipeline.residuals, about, copied)

    def describe(self, serve: Serve) -> dict[str, Any]:
        """As `export(serve).describe()`, without the cost of a copy."""
        name, model, _, about = self._chosen(serve)
        return describe(name, model, self._pipeline.vocabulary, about)

    def weight(self, term: str, serve: Serve) -> float | None:
        """The coefficient of a term, even of one that `describe` does not list."""
        return Listing(self._pipeline.vocabulary).weight(self._chosen(serve)[1], term)

    def _chosen(self, serve: Serve) -> tuple[str, LinearModel, int, dict[str, Any]]:
        pipeline, refit = self._pipeline, report.served_refit(self._pipeline, serve)
        name, lane = (self.settings.model, at.REFIT) if refit else ("sgd", at.SGD)
        about = {"learned": self.learned, "r2_frozen": metrics.r2(pipeline.monitor.tallies(lane).frozen)}
        about |= pipeline.series.about() if pipeline.series else {}
        return name, refit.model if refit else pipeline.mix(), lane, about

    def report(self) -> dict[str, Any]:
        return report.build(self._pipeline)

    def summary(self) -> State:
        """What `merge` needs of this engine."""
        return summary.summarise(self._pipeline)

    def verdict(self) -> str | None:
        if self.events > self._at_start[0] and self._pipeline.monitor.scored == self._at_start[1]:
            return "Nothing was scored in this run."
        return report.verdict(self._pipeline)

    def take_notices(self) -> list[str]:
        notices, head = self._pipeline.roles.take(), self._pipeline.monitor.head
        if head["drifts"] > self._drifts_told:
            event = self.learned + self.counts.get("passed_over", 0) - int(head["since_drift"])
            notices.append(f"Drift: the error rose sharply and stayed up, at labelled event {event:,}.")
            self._drifts_told = int(head["drifts"])
        return notices

    # Saving

    def snapshot(self, with_latest: bool = True, brief: bool = False) -> State:
        """`with_latest` adds the fit that `refit` made, which depends on when it was called.

        A `brief` one holds only until the next `step`, which saves a copy of every key.
        """
        pipeline = self._pipeline
        counts = {name: int(pipeline.counts[name][0]) for name in k.COUNTS.names or ()}
        state = State({"settings": msgspec.to_builtins(self.settings), "counts": counts})
        state.add("refits", pipeline.refits.state(with_latest))
        state.add("learner", State({}, pipeline.learner.state()))
        for name, stage in self._stages().items():
            state.add(name, stage.state())
        if pipeline.residuals.head["lessons"]:
            state.add("residuals", pipeline.residuals.state())
        if pipeline.series:
            state.add("series", pipeline.series.state(copied=not brief))
        return state

    @classmethod
    def load(
        cls, state: State, settings: ModelSettings | None = None, guard: Guard = nullcontext
    ) -> "Engine":
        """Under its saved settings, or under others if it can go on with those."""
        saved = msgspec.convert(state.meta["settings"], ModelSettings)
        check_settings(saved, settings := settings or saved, state.meta["vocabulary"]["fields"])
        engine = cls(settings, guard)
        pipeline = engine._pipeline
        for name, count in state.meta["counts"].items():
            pipeline.counts[name] = count
        for name, stage in engine._stages().items():
            if name in state.meta:
                stage.restore(state.part(name))
        if pipeline.series:
            pipeline.series.restore(state.part("series"))
        if "residuals" in state.meta:
            pipeline.residuals.restore(state.part("residuals"))
        if pipeline.series and saved.quantile_levels != settings.quantile_levels:
            pipeline.series.arrays.watches["shifts"] = 0
        pipeline.learner.restore(state.part("learner").arrays)
        pipeline.learner.follow_settings(saved)
        pipeline.refits.restore(state.part("refits"), engine.columns)
        if installed := pipeline.refits.installed:
            pipeline.monitor.install_refit(installed.fit.model, is_new=False)
        if pipeline.refits.window.end and any(
            getattr(saved, name) != getattr(settings, name) for name in _FITTED_BY
        ):
            engine._install(None)
        pipeline.vocabulary.add_knots(settings.knots)  # only now, since the saved arrays lack new ones
        pipeline.hold()
        engine._drifts_told = int(pipeline.monitor.head["drifts"])
        engine._at_start = engine.events, pipeline.monitor.scored
        return engine

    def _stages(self) -> dict[str, Any]:
        names = ("vocabulary", "levels", "roles", "units", "waiting", "monitor", "scales", "river")
        return {name: stage for name in names if (stage := getattr(self._pipeline, name))}
