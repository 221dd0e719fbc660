"""Predictions from a saved model, for a whole input."""

import logging
from contextlib import closing

from stream_linreg.arrays import TOO_LATE, Outcome
from stream_linreg.engine import Engine, Predictor
from stream_linreg.errors import InputError, StreamLinregError
from stream_linreg.files.sink import PREDICTIONS, open_stdout, require_distinct
from stream_linreg.files.source import FileSource
from stream_linreg.ports import Batch, Sink
from stream_linreg.report.logged import LoggedRejects
from stream_linreg.runtime.loop import Loop, Stage
from stream_linreg.runtime.saved import load_saved
from stream_linreg.runtime.usable import UsableInput, list_fields
from stream_linreg.settings.tree import Settings

log = logging.getLogger("stream_linreg")

MAX_HELD_BYTES = 64 << 20
_PAUSE_SECONDS = 0.03


class Predicting(Stage):
    """Also notes which of the model's required fields no event has had."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor
        self._lacking = list(predictor.required)
        self._seen: dict[str, None] = {}
        self._any_accepted = False
        self.too_late = 0

    def step(self, batch: Batch) -> Outcome:
        outcome = self._predictor.predict(batch.block)
        self._any_accepted |= len(outcome.rejects) < len(batch.block)
        self.too_late += 0 if outcome.withheld is None else int((outcome.withheld == TOO_LATE).sum())
        if self._lacking:
            self._seen.update(dict.fromkeys(batch.block.names))
            self._lacking = self._predictor.encoder.lacking(self._lacking, batch.block)
        return outcome

    def complaint(self) -> str | None:
        if not (self._lacking and self._any_accepted):
            return None
        return (
            f"the input lacks {list_fields(self._lacking)}, which the model always had. Fields seen: "
            f"{list_fields(self._seen)}. If it has a new name, pass --rename {self._lacking[0]}=NEW; "
            "for CSV with no header, name the cells with --columns"
        )


class _HeldBack(Sink):
    """Holds output while a required field is unseen, so that the usual mistake prints no wrong prediction.

    It gives up at MAX_HELD_BYTES of events, or when a pipe pauses, whose writer may be awaiting an answer.
    """

    def __init__(self, stage: Predicting, *sinks: Sink) -> None:
        self._stage, self._sinks = stage, sinks
        self._held: list[tuple[Batch, Outcome]] = []
        self._bytes = self._bytes_at_tick = 0
        self._holding = True

    def write(self, batch: Batch, outcome: Outcome) -> None:
        self._held.append((batch, outcome))
        self._bytes += batch.block.text.nbytes + batch.block.values.nbytes
        if not (self._holding and self._stage.complaint()) or self._bytes >= MAX_HELD_BYTES:
            self._release()

    def release_if_paused(self) -> None:
        if self._held and self._bytes == self._bytes_at_tick:
            self._release()
        self._bytes_at_tick = self._bytes

    def _release(self) -> None:
        if self._holding and (complaint := self._stage.complaint()):
            self._holding = False
            log.warning("so far %s", complaint)
        for held in self._held:
            for sink in self._sinks:
                sink.write(*held)
        self._held.clear()


def predict_files(settings: Settings) -> None:
    """Raises InputError at the end if no event was accepted, or none had some required field."""
    engine, number, _ = load_saved(settings)
    if not engine.learned:
        raise StreamLinregError(f"the model in {settings.run.state} has learned no event yet")
    require_distinct(settings.files, {PREDICTIONS.name: "-"})
    stage, rejects = Predicting(_predictor(engine, number, settings)), LoggedRejects("get no prediction")
    with closing(FileSource(settings.files, engine.settings, settings.input, None)) as source:
        out = _HeldBack(stage, open_stdout(PREDICTIONS), rejects)
        loop = Loop(source, stage, {PREDICTIONS.name: out}, UsableInput(None))
        if source.status().total_bytes is None:
            loop.every(_PAUSE_SECONDS, out.release_if_paused)
        loop.run()
    if complaint := stage.complaint():
        raise InputError(complaint)
    if stage.too_late:
        log.warning(
            "%s events have a null prediction, since the model has learned targets from inside their "
            "horizon. To back-test, use `run --predictions`",
            f"{stage.too_late:,}",
        )
    if rejects.count:
        log.warning("rejected events, which have no prediction: %s", f"{rejects.count:,}")


def _predictor(engine: Engine, number: int, settings: Settings) -> Predictor:
    predictor = engine.export(settings.run.own_serve or "best")
    if settings.local.local:
        bandwidth = predictor.near(engine.window(), settings.local.bandwidth)
        log.info("Predicting locally from checkpoint %d, at bandwidth %.3g.", number, bandwidth)
    else:
        log.info("Predicting with the %s model of checkpoint %d.", predictor.name, number)
    return predictor
