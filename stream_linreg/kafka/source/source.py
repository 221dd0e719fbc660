"""The source of events from Kafka."""

import os
import secrets
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial

from stream_linreg.formats.buffers import Stopped
from stream_linreg.kafka.private import Partition
from stream_linreg.kafka.source.committer import Committer
from stream_linreg.kafka.source.decoding import RunDecoder
from stream_linreg.kafka.source.merge import Run
from stream_linreg.kafka.source.progress import Progress
from stream_linreg.kafka.source.reader import Reader
from stream_linreg.ports import Batch, Position, Status
from stream_linreg.readahead import ReadAhead
from stream_linreg.settings.input import InputSettings
from stream_linreg.settings.kafka import KafkaSettings
from stream_linreg.settings.model import ModelSettings

_DECODERS = min(4, os.cpu_count() or 1)  # more would outrun the engine
_SMALL_RUN = 256  # with fewer events than this, the fetching thread decodes a run itself
_LAST_COMMIT_SECONDS = 2.0  # how long the last commit to the group may delay the exit
_GROUP = "kafka_group"


class KafkaSource(ReadAhead):
    replayable = True

    def __init__(
        self,
        kafka: KafkaSettings,
        model: ModelSettings,
        input: InputSettings,
        position: Position,
        only: Sequence[Partition] | None = None,
    ) -> None:
        """Reads every partition of the topics, or `only` those."""
        super().__init__(_DECODERS, depth=_DECODERS + 2)
        self._topics = kafka.input_topics
        self._given = Progress.load(position)
        # The default group is named once for each model, and saved with its offsets.
        own_group = position.get(_GROUP) or f"stream-linreg-{secrets.token_hex(4)}"
        self._saved_group = {_GROUP: own_group} if kafka.group is None or _GROUP in position else {}
        self._stopping = threading.Event()
        self._registry = None
        if kafka.schema_registry:
            from stream_linreg.kafka.registry import Registry

            self._registry = Registry(kafka, self._stopping)
        self._decoder = RunDecoder(kafka, model, input, self._registry.lookup if self._registry else None)
        self._reader = Reader(
            kafka,
            self._given.copy(),
            self._queue_run,
            self._stopping,
            framing=self._decoder.framing,
            by_time=model.id is not None,
            only=only,
        )
        self._committer = Committer(kafka, kafka.group or own_group)
        self._start()

    def position(self) -> Position:
        offsets = self._given.dump()
        return offsets and offsets | self._saved_group

    def committed(self, position: Position) -> None:
        offsets = {one: at for one, at in Progress.load(position).offsets.items() if one[0] in self._topics}
        if offsets:
            self._committer.commit(offsets)

    def status(self) -> Status:
        ends, offsets = self._reader.watermarks, self._given.offsets
        lag = None
        if ends and all(partition in offsets for partition in ends):
            lag = sum(max(0, end - offsets[partition].number) for partition, end in ends.items())
        has_schemas = self._registry is None or self._registry.connected
        return Status(connected=self._reader.patience.connected and has_schemas, lag=lag)

    def stop(self) -> None:
        self.finished = True  # all that was read ahead can be read again
        self._stopping.set()

    def close(self) -> None:
        self.stop()
        self._end_threads(0.25)  # enough to leave a kernel; a wait on the network is left to end by itself
        self._committer.close(_LAST_COMMIT_SECONDS if self._reader.patience.connected else 0)

    def _read(self) -> None:
        with suppress(Stopped):
            self._reader.run()

    def _queue_run(self, after: Progress, run: Run | None) -> None:
        if run and (size := run.events.shape[1]):
            self._send(self._decoder.prepare(run, after), partial(self._deliver, after), size < _SMALL_RUN)
        else:
            self._put(partial(self._deliver, after, None))

    def _deliver(self, after: Progress, decoded: Future[Batch] | None) -> Batch | None:
        batch = decoded.result() if decoded else None
        self._given = after
        return batch if batch and len(batch.block) else None
