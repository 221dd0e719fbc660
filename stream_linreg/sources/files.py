"""Events from files, pipes and stdin. One thread reads, and a small pool decodes ahead of the engine."""

import copy
import logging
import os
import queue
import stat
import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stream_linreg.arrays import Block, Texts
from stream_linreg.config.input import InputSettings
from stream_linreg.config.model import ModelSettings
from stream_linreg.decode import Decoder
from stream_linreg.decode.assembly import select
from stream_linreg.decode.buffers import BufferPool
from stream_linreg.decode.dialect import Dialect
from stream_linreg.errors import InputError
from stream_linreg.sources.content import Content, RawInput, Stopped, StopSignal
from stream_linreg.sources.contract import Batch, Places, Position, Status
from stream_linreg.sources.ledger import Identity, Ledger, Mark, find_match
from stream_linreg.sources.pieces import Cutter, Piece, Refused, has_costly_events
from stream_linreg.sources.priority import give_way
from stream_linreg.sources.window import Window

log = logging.getLogger("stream_linreg")

STDIN = "-"
PIECES_AHEAD = 2
MOST_DECODERS = 3  # more would outrun the engine


@dataclass
class _Progress:
    """How much of one input `poll` has given."""

    name: str
    mark: Mark | None = None
    events: int = 0
    known_events: int = 0  # that are read again but were learned before, under --on-change continue


class _Item(NamedTuple):
    progress: _Progress
    block: Future[Block] | None  # None at the end of an input
    mark: Mark | None
    done_bytes: int


def _regular_size(path: str) -> int | None:
    try:
        status = os.fstat(0) if path == STDIN else os.stat(path)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if stat.S_ISDIR(status.st_mode):
        raise InputError(f"{path} is a folder: name the files in it, as in {os.path.join(path, '*.csv')}")
    return status.st_size if stat.S_ISREG(status.st_mode) else None


class FileSource:
    """A `Source` that reads `paths` in order; "-" is stdin. Only regular files have a position.

    Where nothing will be resumed, `position` may be None: each file is read whole, even if given twice.
    `cores_taken` are left to the caller, but not on a pipe, whose short pieces keep it waiting.
    """

    def __init__(
        self,
        paths: Sequence[str],
        model: ModelSettings,
        input: InputSettings,
        position: Position | None,
        cores_taken: int = 0,
    ):
        self._paths = list(paths) or [STDIN]
        self._sizes = [_regular_size(path) for path in self._paths]
        self._model, self._input = model, input
        self._remembers = position is not None
        self._position = copy.deepcopy(position or {})
        self._ledger = Ledger(self._position.pop("files", ()))
        self._done_bytes = 0
        self._finished = False
        self._stop = StopSignal()
        self._buffers = BufferPool()
        self._items: queue.Queue[_Item | BaseException | None] = queue.Queue(PIECES_AHEAD)
        self._local = threading.local()
        cores = (os.cpu_count() or 1) - (0 if None in self._sizes else cores_taken)
        self._pool = ThreadPoolExecutor(max(1, min(cores, MOST_DECODERS)), "decode")
        self._reader = threading.Thread(target=self._read_all, name="read", daemon=True)
        self._reader.start()

    @property
    def replayable(self) -> bool:
        return self._remembers and STDIN not in self._paths and None not in self._sizes

    @property
    def finished(self) -> bool:
        return self._finished

    def poll(self, timeout: float) -> Batch | None:
        while not self._finished:
            try:
                item = self._items.get(timeout=max(timeout, 0))
            except queue.Empty:
                return None
            try:
                if not isinstance(item, _Item):
                    self._finished = True
                    if item:
                        raise item
                elif batch := self._deliver(item):
                    return batch
            finally:
                self._items.task_done()
            timeout = min(timeout, 0.01)
        return None

    def _deliver(self, item: _Item) -> Batch | None:
        progress, batch = item.progress, None
        if item.block:
            if error := item.block.exception():
                self._finished = True
                raise InputError(f"{progress.name}: {error}") if isinstance(error, InputError) else error
            block = item.block.result()
            numbers = np.arange(progress.events + 1, progress.events + 1 + len(block))
            progress.events += len(block)
            if len(block) and numbers[0] <= progress.known_events:
                fresh = numbers > progress.known_events
                block, numbers = select(block, fresh), numbers[fresh]
            batch = Batch(block, Places(numbers), progress.name) if len(block) else None
        if item.mark and progress.events and (progress.events >= progress.known_events or not item.block):
            previous, progress.mark = progress.mark, item.mark._replace(events=progress.events)
            self._ledger.record(progress.mark, previous)
        self._done_bytes = item.done_bytes
        return batch

    def position(self) -> Position:
        marks = self._ledger.encode()
        return copy.deepcopy(self._position) | ({"files": marks} if marks else {})

    def committed(self, position: Position) -> None:
        """A file needs no telling."""

    def status(self) -> Status:
        total = None if None in self._sizes else max(sum(filter(None, self._sizes)), self._done_bytes)
        return Status(done_bytes=self._done_bytes, total_bytes=total)

    def stop(self) -> None:
        self._stop.set()

    def close(self) -> None:
        if self._stop.closed:
            return
        self._stop.set()
        self._finished = True
        while self._reader.is_alive():  # it may be waiting for room in the queue
            with suppress(queue.Empty):
                self._items.get(timeout=0.005)
                self._items.task_done()
        self._pool.shutdown(cancel_futures=True)
        self._stop.close()

    def _read_all(self) -> None:
        give_way()
        outcome: BaseException | None = None
        done_bytes = 0
        for path, size in zip(self._paths, self._sizes, strict=True):
            name = "stdin" if path == STDIN else path
            try:
                # Without O_NONBLOCK, opening a FIFO waits for its writer and cannot be stopped.
                fd = os.dup(0) if path == STDIN else os.open(path, os.O_RDONLY | os.O_NONBLOCK)
                try:
                    resumes = self._remembers and path != STDIN and size is not None
                    done_bytes += self._read(fd, name, resumes, done_bytes)
                finally:
                    os.close(fd)
                continue
            except Stopped:
                pass
            except OSError as error:
                outcome = InputError(f"cannot read {name}: {error.strerror}")
            except InputError as error:
                outcome = InputError(f"{name}: {error}")
            except BaseException as error:
                outcome = error
            break
        self._items.put(outcome)

    def _read(self, fd: int, name: str, resumes: bool, bytes_before: int) -> int:
        """Queue all that is new in one input, and give its size."""
        raw = RawInput(fd, self._stop, from_start=resumes)
        long_reads = not has_costly_events(self._model)
        window = Window(Content(raw, self._input.encoding), self._buffers, resumes, long_reads)
        cutter = Cutter(window, name, raw.live, self._model, self._input)
        identity = Identity(name, window, cutter.dialect) if resumes else None
        if identity and window.stopped:
            raise Stopped  # it was judged by less than the next run will see
        progress = self._resume(fd, name, identity, window) if identity else _Progress(name)
        mark = None
        for piece in cutter.pieces():
            mark = identity.mark(window, cutter.ends_in_object) if identity else None
            block = self._pool.submit(self._decode, piece)
            self._items.put(_Item(progress, block, mark, bytes_before + raw.offset))
        if window.interruption:
            raise window.interruption
        self._items.put(_Item(progress, None, mark, bytes_before + raw.offset))
        return raw.offset

    def _resume(self, fd: int, name: str, identity: Identity, window: Window) -> _Progress:
        """Move the window past what was learned before."""
        self._items.join()  # the ledger must know the earlier files of this run too
        candidates = self._ledger.candidates(identity)
        if not candidates:
            return _Progress(name)
        again = Content(RawInput(fd, self._stop, from_start=True), self._input.encoding)
        mark, changed = find_match(identity, candidates, Window(again, self._buffers, hashed=True))
        if mark is None:
            return _Progress(name)
        if not changed:
            window.skip_to(mark.length)
            log.info("%s: its first %d events were read before, and are skipped", name, mark.events)
            return _Progress(name, mark, mark.events)
        if self._input.on_change == "stop":
            raise InputError(
                f"the {mark.events} events that were learned from this file have changed since"
                f"{' (its last line may have been half written)' if mark.open else ''}: give --on-change "
                f"continue to go on after event {mark.events}, or --on-change restart to learn it all again"
            )
        return _Progress(name, mark, known_events=mark.events if self._input.on_change == "continue" else 0)

    def _decode(self, piece: Piece | Refused) -> Block:
        if isinstance(piece, Refused):
            return Decoder(self._model, Dialect("jsonl")).refuse(*piece)
        if getattr(self._local, "dialect", None) != piece.dialect:
            self._local.decoder, self._local.dialect = Decoder(self._model, piece.dialect), piece.dialect
        decoder: Decoder = self._local.decoder
        if piece.objects:
            return decoder.decode(Texts(piece.data, *piece.objects))
        return decoder.decode_lines(piece.data, piece.size)
