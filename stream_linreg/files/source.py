"""The source of events from files, pipes and stdin."""

import copy
import logging
import os
import stat
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from stream_linreg.arrays import Block
from stream_linreg.errors import InputError
from stream_linreg.files.content import StopSignal
from stream_linreg.files.folders import input_files
from stream_linreg.files.journal import Cursor, Journal
from stream_linreg.files.ledger import Ledger
from stream_linreg.files.pipes import PipeReader
from stream_linreg.files.progress import InputPart
from stream_linreg.files.regular import STDIN, FileReader, opened
from stream_linreg.formats import Formats
from stream_linreg.formats.binary import AVRO, SIGNATURE_BYTES, kind_of
from stream_linreg.formats.blocks import select
from stream_linreg.formats.buffers import BufferPool, Stopped
from stream_linreg.ports import Batch, Places, Position, Status
from stream_linreg.readahead import ReadAhead
from stream_linreg.settings.input import InputSettings
from stream_linreg.settings.model import ModelSettings

log = logging.getLogger("stream_linreg")

PARTS_AHEAD = 2
MOST_DECODERS = 3  # more would outrun the engine


def _regular_size(path: str) -> int | None:
    try:
        status = os.fstat(0) if path == STDIN else os.stat(path)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    return status.st_size if stat.S_ISREG(status.st_mode) else None


def _lower_priority() -> None:
    """Put this thread, and those it starts, behind the engine's thread, which is the bottleneck."""
    if sys.platform == "linux":  # elsewhere the whole process would be lowered
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))  # on waking, it waits its turn
            os.nice(5)


class FileSource(ReadAhead):
    """A `Source` that reads `paths` in order; "-" is stdin. Pipes can be resumed only with a `journal`.

    If nothing will be resumed, `position` may be None: each file is then read whole, even if given twice.
    Decoding leaves `cores_taken` cores to the caller, unless a pipe is read: that leaves the caller idle.
    """

    def __init__(
        self,
        paths: Sequence[str],
        model: ModelSettings,
        input: InputSettings,
        position: Position | None,
        cores_taken: int = 0,
        journal: Path | None = None,
    ):
        self._inputs = input_files(paths or [STDIN])
        self._paths = [one.path for one in self._inputs]
        self._sizes = [_regular_size(path) for path in self._paths]
        self._piped = [
            path == STDIN or size is None for path, size in zip(self._paths, self._sizes, strict=True)
        ]
        cores = (os.cpu_count() or 1) - (0 if None in self._sizes else cores_taken)
        super().__init__(max(1, min(cores, MOST_DECODERS)), PARTS_AHEAD)
        self._remembers = position is not None
        self._position = copy.deepcopy(position or {})
        self._done_bytes, self._said_constants = 0, False
        self._stop = StopSignal()
        shared = Formats(model, input), input, BufferPool(), self._stop
        ledger = Ledger(self._position.pop("files", ()))
        self._files = FileReader(ledger, self._waiting.join, self._paths, *shared)
        self.journal: Journal | None = None
        if journal and (any(self._piped) or "pipe" in self._position):
            self.journal = Journal(journal, self._position.get("pipe"))
        self._pipes = self.journal and PipeReader(self.journal, *shared)
        self.replayable = self._remembers and (self.journal is not None or not any(self._piped))
        if not self.journal:  # or else at the first poll, so that a run that is refused drains no pipe
            self._start()

    def position(self) -> Position:
        marks = self._files.ledger.encode()
        pipe = {"pipe": self.journal.cursor.encode()} if self.journal else {}
        return copy.deepcopy(self._position) | ({"files": marks} if marks else {}) | pipe

    def committed(self, position: Position) -> None:
        if self.journal:
            self.journal.committed(Cursor(**position["pipe"]))

    def status(self) -> Status:
        total = None if None in self._sizes else max(sum(filter(None, self._sizes)), self._done_bytes)
        return Status(done_bytes=self._done_bytes, total_bytes=total)

    def stop(self) -> None:
        self._stop.set()

    def close(self) -> None:
        if not self._stop.closed:
            self.stop()
            self._end_threads()
            self._stop.close()

    def _read(self) -> None:
        _lower_priority()
        for (path, constants), piped in zip(self._inputs, self._piped, strict=True):
            name = "stdin" if path == STDIN else path
            try:
                with opened(path) as fd:
                    for part in self._parts(fd, name, piped, constants):
                        if part.decode:
                            self._send(part.decode, partial(self._deliver, part))
                        else:
                            self._put(partial(self._advance, part))
            except Stopped:
                return
            except OSError as error:
                raise InputError(f"cannot read {name}: {error.strerror}") from None
            except InputError as error:
                raise InputError(f"{name}: {error}") from None

    def _parts(self, fd: int, name: str, piped: bool, constants: dict[str, str]) -> Iterator[InputPart]:
        if self._pipes and piped:
            yield from self._pipes.read(fd, name)
            return
        # What earlier runs left in the journal goes just before the first pipe or, with no pipe, first.
        if self._pipes and self._pipes.unread and not any(self._piped):
            yield from self._pipes.replay(self._files.content(fd))
        resumes = self._remembers and not piped
        kind = kind_of(os.pread(fd, SIGNATURE_BYTES, 0)) if stat.S_ISREG(os.fstat(fd).st_mode) else None
        if kind not in (None, AVRO):
            from stream_linreg.files.tables import read_table_file

            yield from read_table_file(self._files, fd, name, kind, constants, resumes)
            return
        if constants and not self._said_constants:
            self._said_constants = True
            log.warning(
                "%s: folders such as %s=… give fields only to Parquet and Arrow files",
                name,
                next(iter(constants)),
            )
        yield from self._files.read(fd, name, resumes)

    def _deliver(self, part: InputPart, decoded: Future[Block]) -> Batch | None:
        progress = part.progress
        if progress.fault:
            return None
        try:
            block = decoded.result()
        except InputError as error:
            if not progress.is_replay:
                raise InputError(f"{progress.name}: {error}") from None
            progress.fault = error
            return None
        numbers = np.arange(progress.events + 1, progress.events + 1 + len(block))
        progress.events += len(block)
        self._advance(part)
        if len(block) and numbers[0] <= progress.known_events:
            fresh = numbers > progress.known_events
            block, numbers = select(block, fresh), numbers[fresh]
        return Batch(block, Places(numbers), progress.name) if len(block) else None

    def _advance(self, part: InputPart) -> None:
        part.advance()
        newly_done = max(part.done_bytes - part.progress.done_bytes, 0)
        part.progress.done_bytes += newly_done
        self._done_bytes += newly_done
