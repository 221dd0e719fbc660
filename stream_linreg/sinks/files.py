"""Predictions and rejects as lines in a file, or on stdout."""

import logging
import os
import stat
from collections.abc import Callable
from io import FileIO
from pathlib import Path
from typing import Any, NamedTuple

import xxhash

from stream_linreg.arrays import Bytes, Ints, Outcome, Texts
from stream_linreg.durable import sync_path, try_lock
from stream_linreg.errors import SettingsError, StreamLinregError
from stream_linreg.sinks.format import content, format_predictions, format_rejects
from stream_linreg.sources.contract import Batch

log = logging.getLogger("stream_linreg")

_LINE_START = b'{"at":'
_PROBE_BYTES = 1 << 16


class Kind(NamedTuple):
    name: str  # of its flag, and its key in a checkpoint's outputs
    mark: bytes  # in every line
    lines: Callable[[Batch, Outcome], tuple[Texts, Ints] | None]


PREDICTIONS = Kind("predictions", b',"y_pred":', format_predictions)
REJECTS = Kind(
    "rejects",
    b',"reason":',
    lambda batch, outcome: format_rejects(batch, outcome) if outcome.rejects else None,
)


class Start(NamedTuple):
    """How a run begins, which settles what becomes of lines already in its files."""

    saved: dict[str, dict[str, Any]]  # the checkpoint's outputs
    replayable: bool  # the source's
    resumed: bool
    overwrite: bool


class StreamSink:
    """Lines to stdout, a named pipe or a device: written at once, and never taken back."""

    def __init__(self, kind: Kind, file: FileIO) -> None:
        self._kind = kind
        self._file = file

    def write(self, batch: Batch, outcome: Outcome) -> None:
        if formatted := self._kind.lines(batch, outcome):
            self._send(self._select(formatted[0]))

    def sync(self) -> dict[str, Any]:
        return {}

    def close(self) -> None:
        self._file.close()

    def _select(self, lines: Texts) -> Bytes:
        return content(lines)

    def _send(self, data: Bytes) -> None:
        try:
            while len(data):
                data = data[os.write(self._file.fileno(), data.data) :]
        except BrokenPipeError:
            raise
        except OSError as error:
            raise self._failure(error) from None

    def _failure(self, error: OSError) -> StreamLinregError:
        where = "stdout" if self._file.name == 1 else self._file.name
        return StreamLinregError(f"cannot write {self._kind.name} to {where}: {error.strerror}")


class FileSink(StreamSink):
    """Lines appended to a regular file, whose length is saved with each checkpoint."""

    def __init__(self, kind: Kind, path: str, start: Start, limit: int | None = None) -> None:
        super().__init__(kind, FileIO(path, "a+"))
        self._path = Path(path).resolve()
        self._replayable = start.replayable
        self._limit = limit
        self._said_full = False
        try:
            if not try_lock(self._file.fileno()):
                raise StreamLinregError(
                    f"another process is writing to {path}: give --{kind.name} a new file"
                )
            if self._size():
                self._file.truncate(self._length_to_keep(start))
            else:
                sync_path(self._path.parent)
        except BaseException:
            self.close()
            raise

    def sync(self) -> dict[str, Any]:
        try:
            os.fsync(self._file.fileno())
        except OSError as error:
            raise self._failure(error) from None
        size = self._size()
        return {
            "path": str(self._path),
            "length": size,
            "tail": self._tail(size),
            "replayable": self._replayable,
        }

    def _select(self, lines: Texts) -> Bytes:
        if self._limit is None:
            return content(lines)
        fitting = lines.ends[lines.ends < self._limit - self._size()]
        if len(fitting) < len(lines.ends) and not self._said_full:
            self._said_full = True
            log.warning(
                "%s is full, so further rejects are only counted. Empty it, or name a file with --rejects.",
                self._file.name,
            )
        return content(lines._replace(ends=fitting))

    def _length_to_keep(self, start: Start) -> int:
        path, flag = self._file.name, f"--{self._kind.name}"
        saved = start.saved.get(self._kind.name)
        recorded = saved is not None and self._is_the_saved_file(saved)
        head = self._read(0, _PROBE_BYTES)
        first_line, ended, _ = head.partition(b"\n")
        torn = recorded and not ended and _LINE_START.startswith(head[: len(_LINE_START)])
        if not torn and not (head.startswith(_LINE_START) and self._kind.mark in first_line):
            raise SettingsError(f"{path} exists and does not hold {self._kind.name}: give {flag} a new file")
        if saved and recorded and saved["replayable"] and start.replayable:
            if excess := self._size() - saved["length"]:
                log.info("%s: cutting %d bytes, whose events the checkpoint does not cover", path, excess)
            return int(saved["length"])
        if start.resumed or recorded or self._limit is not None:
            return self._end_of_whole_lines()
        if start.overwrite:
            return 0
        raise SettingsError(
            f"{path} holds an earlier run's {self._kind.name}: pass --overwrite, or give {flag} a new file"
        )

    def _is_the_saved_file(self, saved: dict[str, Any]) -> bool:
        if not saved.get("length"):  # no content to know it by; a size limit marks the state folder's own
            return bool(saved) and (saved["path"] == str(self._path) or self._limit is not None)
        return bool(saved["length"] <= self._size() and saved["tail"] == self._tail(saved["length"]))

    def _end_of_whole_lines(self) -> int:
        end = self._size()
        while end > 0:
            start = max(end - _PROBE_BYTES, 0)
            if (newline := self._read(start, end).rfind(b"\n")) >= 0:
                return start + newline + 1
            end = start
        return 0

    def _tail(self, end: int) -> str:
        return xxhash.xxh3_64_hexdigest(self._read(max(end - _PROBE_BYTES, 0), end))

    def _read(self, start: int, end: int) -> bytes:
        return os.pread(self._file.fileno(), end - start, start)

    def _size(self) -> int:
        return os.fstat(self._file.fileno()).st_size


def open_stdout(kind: Kind) -> StreamSink:
    return StreamSink(kind, FileIO(1, "w", closefd=False))


def open_lines(kind: Kind, path: str, start: Start, limit: int | None = None) -> StreamSink:
    if path == "-":
        return open_stdout(kind)
    if os.path.exists(path) and not os.path.isfile(path):
        return StreamSink(kind, FileIO(path, "w"))
    return FileSink(kind, path, start, limit)


def require_distinct(inputs: list[str], outputs: dict[str, str]) -> None:
    """Refuse an output, given by name, that is an input or another output under any of its names."""
    users = {_identity(0 if path == "-" else path): "an input" for path in inputs}
    for name, path in outputs.items():
        identity = _identity(1 if path == "-" else path)
        if identity is not None and identity in users:
            where = "stdout" if path == "-" else path
            raise SettingsError(f"{name} cannot go to {where}, which is also {users[identity]}")
        users[identity] = f"the {name} file"


def _identity(file: str | int) -> object:
    """None for a terminal, pipe or device, which may be shared."""
    try:
        status = os.stat(file)
    except OSError:
        return os.path.realpath(str(file))
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
