"""The stage that predicts each event, scores it and learns it."""

import logging
import time
from collections.abc import Callable

import numpy as np
from msgspec import structs

from stream_linreg.arrays import Outcome
from stream_linreg.checkpoint.store import Store
from stream_linreg.engine import Engine, Predictor
from stream_linreg.ports import Batch, Outputs, Position
from stream_linreg.runtime.loop import Stage
from stream_linreg.runtime.saved import save_engine
from stream_linreg.settings.model import KEY_AS_ID, RECORD_TIME, Serve
from stream_linreg.settings.tree import Settings

log = logging.getLogger("stream_linreg")

# Seconds that new events may go without a refit.
REFIT_SECONDS = 60.0


class Learning(Stage):
    """While `outside` gives a model, such as a group's, that is served and scored in the engine's place."""

    def __init__(
        self, engine: Engine, settings: Settings, outside: Callable[[], Predictor | None] = lambda: None
    ) -> None:
        self.engine, self._run, self._outside = engine, settings.run, outside
        self._is_read = bool(settings.run.predictions or settings.kafka.predictions_topic)
        self._keeps_scores = bool(settings.run.scored or settings.kafka.scored_topic)
        self.saved_events = engine.events
        self._stale_since, self._refitted_at = time.monotonic(), engine.refitted_at

    def step(self, batch: Batch) -> Outcome:
        block = batch.block
        if block.ids is not None and self.engine.settings.id is None:  # only change data brings ids unasked
            log.info("The records are changes to rows. Each row waits for its target, as with --id @key.")
            self.engine.rest()
            self.engine = Engine.load(
                self.engine.snapshot(), structs.replace(self.engine.settings, id=KEY_AS_ID)
            )
        if self.engine.settings.id and block.times is None and self.engine.settings.time != RECORD_TIME:
            block.times = np.full(len(block), time.time_ns() // 1_000_000)
        self.unsaved = True
        if predictor := self._outside():
            return self.engine.step(block, outside=predictor.predict(block).y_pred, scored=self._keeps_scores)
        serve, explain = self._run.own_serve, self.engine.settings.explain and self._is_read
        return self.engine.step(
            block, serve, not self._run.freeze, scored=self._keeps_scores, explain=explain
        )

    def refit_if_due(self) -> None:
        """For model.json and requests. The stream's own predictions never depend on the clock."""
        engine, now = self.engine, time.monotonic()
        if not engine.needs_refit or engine.refitted_at != self._refitted_at:
            self.unsaved |= engine.refitted_at > self._refitted_at
            self._stale_since, self._refitted_at = now, engine.refitted_at
        elif now - self._stale_since >= REFIT_SECONDS and not self._run.freeze:
            engine.refit(wait=False)

    def finish(self) -> None:
        if not self._run.freeze:
            self.unsaved |= self.engine.needs_refit
            self.engine.refit()

    def save(self, store: Store, position: Position, outputs: Outputs) -> None:
        save_engine(self.engine, store, position, outputs)
        self.saved_events = self.engine.events

    def predictor(self, default: Serve = "best") -> Predictor | None:
        """What answers requests, once an event has been learned."""
        if (outside := self._outside()) or not self.engine.learned:
            return outside
        return self.engine.export(self._run.own_serve or default)
