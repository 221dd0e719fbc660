"""A file whose lines are made and written on another thread, while the next batch is learned."""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from stream_linreg.arrays import Outcome
from stream_linreg.files.sink import FileSink, Kind, Start
from stream_linreg.ports import Batch

SMALL_BATCH = 256  # events, which are written sooner than they could be handed over


class BehindSink(FileSink):
    """At most one batch is on its way. A failure is raised by the next call, so before any checkpoint."""

    def __init__(self, kind: Kind, path: str, start: Start) -> None:
        self._writer = ThreadPoolExecutor(1, kind.name)
        self._writing: Future[None] | None = None
        super().__init__(kind, path, start)

    def write(self, batch: Batch, outcome: Outcome) -> None:
        self._wait()
        if len(batch.block) < SMALL_BATCH:
            super().write(batch, outcome)
        else:
            self._writing = self._writer.submit(super().write, batch, outcome)

    def sync(self) -> dict[str, Any]:
        self._wait()
        return super().sync()

    def reopen(self) -> None:
        self._wait()
        super().reopen()

    def close(self) -> None:
        if self._writing:
            self._writing.exception()  # a run that got this far without `sync` has failed already
        super().close()

    def _wait(self) -> None:
        """A failure stays, so that no later checkpoint can pass the lines that it lost."""
        if self._writing:
            self._writing.result()
        self._writing = None
