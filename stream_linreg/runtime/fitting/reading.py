"""Files as a fit reads them: checked, encoded and, if need be, more than once."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from stream_linreg.arrays import Outcome, Rows
from stream_linreg.checkpoint.store import Store
from stream_linreg.engine import Engine
from stream_linreg.errors import InputError
from stream_linreg.features.encoder import Encoder
from stream_linreg.ports import Batch, Outputs, Position, Sink, Source
from stream_linreg.runtime.fitting.review import Review
from stream_linreg.runtime.loop import Loop, Stage
from stream_linreg.runtime.saved import save_engine
from stream_linreg.runtime.usable import UsableInput, list_fields
from stream_linreg.solve.whole.spool import Spool


class Rereadable(Source):
    """Keeps a source's batches, so that even a pipe can be read again."""

    replayable = True

    def __init__(self, source: Source, spool: Spool[Batch]) -> None:
        self._source, self._spool = source, spool
        self.rewind()

    def rewind(self) -> None:
        self._kept, self._finished = iter(self._spool), False

    @property
    def finished(self) -> bool:
        return self._finished

    def poll(self, timeout: float) -> Batch | None:
        if (batch := next(self._kept, None)) is None:
            self._finished = self._source.finished
            if not self._finished and (batch := self._source.poll(timeout)) is not None:
                self._spool.append(batch)
        return batch

    def position(self) -> Position:
        return self._source.position()


@dataclass
class Reading(Stage):
    """The stage of a fit. To iterate over it is to run the loop once over the source, for its rows."""

    source: Source
    encoder: Encoder
    sinks: dict[str, Sink] = field(default_factory=dict)  # of the first pass only
    # For rows that are held back from the fit: the fields that they must have. They add no column.
    required: Callable[[], Sequence[str]] | None = None
    review: Review | None = None
    engine: Engine | None = None  # learns the same events, if the fit is to be saved

    def __iter__(self) -> Iterator[Rows]:
        if isinstance(self.source, Rereadable):
            self.source.rewind()
        self.labelled = self._bare_labels = 0
        self.left_out = {"unlabelled": 0, "rejected": 0}
        self.loop = Loop(self.source, self, self.sinks, UsableInput(self.encoder.settings.target))
        self.sinks = {}
        lacking, origin = list(self.required() if self.required else ()), None
        for batch in self.loop.batches():
            lacking, origin = self.encoder.lacking(lacking, batch.block), batch.origin
            yield self._rows
        if lacking and origin:
            raise InputError(f"{origin} lacks {list_fields(lacking)}, which every fitted row had")

    def step(self, batch: Batch) -> Outcome:
        block = batch.block
        self._rows, y, rejects = self.encoder.encode(block, self.required is None, weighed=True)
        if self.review:
            self.review.see(block, self._rows)
        if self.engine:
            self.engine.step(block)
        has_y = ~np.isnan(y)
        self.labelled += (labelled := int(np.count_nonzero(has_y)))
        self.left_out["rejected"] += len(rejects)
        self.left_out["unlabelled"] += len(block) - labelled - len(rejects)
        if self.encoder.settings.id:
            self._bare_labels += int(np.count_nonzero(has_y & (np.diff(block.starts) == 0)))
        if self._bare_labels and self.left_out["unlabelled"]:
            raise InputError(
                f"{batch.origin} has labels apart from their events, and fit does not join them: "
                "use `run --id FIELD --state DIR`, then `fit --state DIR`"
            )
        return Outcome(np.full(len(block), np.nan), y, rejects)

    def save(self, store: Store, position: Position, outputs: Outputs) -> None:
        assert self.engine is not None
        save_engine(self.engine, store, position, outputs)
