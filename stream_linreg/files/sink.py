"""Predictions and rejects as lines in a file, or on stdout."""

import logging
import os
import stat
from collections.abc import Callable
from contextlib import suppress
from io import FileIO
from pathlib import Path
from typing import Any, NamedTuple

import xxhash

from stream_linreg.arrays import Bytes, Ints, Outcome, Texts
from stream_linreg.durable import PRIVATE_FILE, open_file, sync_path, try_lock
from stream_linreg.errors import SettingsError, StreamLinregError
from stream_linreg.files.folders import is_data_name
from stream_linreg.formats.output.lines import content, format_predictions, format_rejects, format_scored
from stream_linreg.ports import Batch

log = logging.getLogger("stream_linreg")

_LINE_START = b'{"at":'
_PROBE_BYTES = 1 << 16


class Kind(NamedTuple):
    name: str  # of its flag, and its key in a checkpoint's outputs
    mark: bytes  # in every line
    lines: Callable[[Batch, Outcome], tuple[Texts, Ints] | None]
    mode: int = 0o666  # of a new file


PREDICTIONS = Kind("predictions", b',"y_pred":', format_predictions)
SCORED = Kind("scored", b',"residual":', format_scored)
REJECTS = Kind(
    "rejects",
    b',"reason":',
    lambda batch, outcome: format_rejects(batch, outcome) if outcome.rejects else None,
    PRIVATE_FILE,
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
            self._send(content(formatted[0]))

    def sync(self) -> dict[str, Any]:
        return {}

    def close(self) -> None:
        self._file.close()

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

    _path: Path  # of the open file, with links resolved
    _written: int  # its size, unless another program has cut it

    def __init__(self, kind: Kind, path: str, start: Start) -> None:
        self._kind, self._name, self._replayable = kind, path, start.replayable
        self._open(start)

    def sync(self) -> dict[str, Any]:
        try:
            os.fsync(self._file.fileno())
        except OSError as error:
            raise self._failure(error) from None
        status = os.fstat(self._file.fileno())
        if status.st_size < self._written:
            log.warning(
                "%s was truncated, which loses any lines written since it was copied. "
                "To rotate it, rename it and send SIGHUP",
                self._name,
            )
        self._written = status.st_size
        return {
            "path": str(self._path),
            "inode": status.st_ino,
            "length": status.st_size,
            "tail": _tail(self._file.fileno(), status.st_size),
            "replayable": self._replayable,
        }

    def was_renamed(self) -> bool:
        return _identity(self._name) != _identity(self._file.fileno())

    def reopen(self) -> None:
        """Go on in the file that the path names now, or else in the present one."""
        present = self._file, self._path
        try:
            self._open(Start({}, self._replayable, resumed=True, overwrite=False))
        except (StreamLinregError, OSError) as error:
            self._file, self._path = present
            log.error("%s still go to the renamed file: %s", self._kind.name, error)
        else:
            present[0].close()

    def _open(self, start: Start) -> None:
        kind, self._path = self._kind, Path(self._name).resolve()
        self._file = FileIO(
            self._name, "a+", opener=lambda path, flags: open_file(Path(path), flags, kind.mode)
        )
        try:
            if not try_lock(self._file.fileno()):
                raise StreamLinregError(
                    f"another process is writing to {self._name}: give --{kind.name} a new file"
                )
            if self._size():
                self._file.truncate(self._length_to_keep(start))
            else:
                sync_path(self._path.parent)
            if (saved := start.saved.get(kind.name)) and saved["replayable"] and start.replayable:
                self._cut_renamed(saved)
        except BaseException:
            self.close()
            raise
        self._written = self._size()

    def _send(self, data: Bytes) -> None:
        super()._send(data)
        self._written += len(data)

    def _cut_renamed(self, saved: dict[str, Any]) -> None:
        """A crash between a rename and its SIGHUP leaves lines in the renamed file that will come again."""
        was = Path(saved["path"])
        if saved.get("inode") == os.fstat(self._file.fileno()).st_ino:
            return
        # Inodes are reused, so a file that was empty at the checkpoint must also have a similar name.
        for path in was.parent.glob("*"):
            if (
                path != was
                and (saved["length"] or path.name.startswith(was.stem))
                and is_saved_file(path, saved)
                and path.stat().st_size > saved["length"]
            ):
                with FileIO(path, "r+") as file:
                    if try_lock(file.fileno()):
                        file.truncate(self._covered_length(path, saved))
                        os.fsync(file.fileno())

    def _covered_length(self, path: Path, saved: dict[str, Any]) -> int:
        """The saved length, once it is sure that cutting to it takes only lines of this kind."""
        with path.open("rb") as file:
            file.seek(saved["length"])
            for line in file:
                ours = line.startswith(_LINE_START) and self._kind.mark in line
                torn = b"\0" in line or (
                    _LINE_START.startswith(line[: len(_LINE_START)]) and line[-1:] != b"\n"
                )
                if not ours and not torn:
                    raise SettingsError(
                        f"another program has added to {path}: remove its lines, "
                        "or move the file to another folder"
                    )
            if excess := file.tell() - saved["length"]:
                log.info("%s: cutting %d bytes, whose events the checkpoint does not cover", path, excess)
        return int(saved["length"])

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
            return self._covered_length(self._path, saved)
        if start.resumed or recorded:
            return self._end_of_whole_lines()
        if start.overwrite:
            return 0
        raise SettingsError(
            f"{path} holds an earlier run's {self._kind.name}: pass --overwrite, or give {flag} a new file"
        )

    def _is_the_saved_file(self, saved: dict[str, Any]) -> bool:
        if not saved.get("length"):  # it was empty, so only its path identifies it
            return bool(saved) and saved["path"] == str(self._path)
        return _ends_as_saved(self._file.fileno(), saved)

    def _end_of_whole_lines(self) -> int:
        end = self._size()
        while end > 0:
            start = max(end - _PROBE_BYTES, 0)
            if (newline := self._read(start, end).rfind(b"\n")) >= 0:
                return start + newline + 1
            end = start
        return 0

    def _read(self, start: int, end: int) -> bytes:
        return os.pread(self._file.fileno(), end - start, start)

    def _size(self) -> int:
        return os.fstat(self._file.fileno()).st_size


def _tail(fd: int, end: int) -> str:
    start = max(end - _PROBE_BYTES, 0)
    return xxhash.xxh3_64_hexdigest(os.pread(fd, end - start, start))


def _ends_as_saved(fd: int, saved: dict[str, Any]) -> bool:
    return bool(saved["length"] <= os.fstat(fd).st_size and saved["tail"] == _tail(fd, saved["length"]))


def is_saved_file(path: Path, saved: dict[str, Any]) -> bool:
    """Whether this is the file that a checkpoint recorded, even if it was renamed since."""
    with suppress(OSError):
        status = path.lstat()
        if status.st_ino == saved.get("inode") and stat.S_ISREG(status.st_mode):
            with path.open("rb") as file:
                return not saved["length"] or _ends_as_saved(file.fileno(), saved)
    return False


def open_stdout(kind: Kind) -> StreamSink:
    return StreamSink(kind, FileIO(1, "w", closefd=False))


def open_lines(kind: Kind, path: str, start: Start, file: type[FileSink] = FileSink) -> StreamSink:
    if path == "-":
        return open_stdout(kind)
    if os.path.exists(path) and not os.path.isfile(path):
        return StreamSink(kind, FileIO(path, "w"))
    return file(kind, path, start)


def require_distinct(inputs: list[str], outputs: dict[str, str]) -> None:
    """Refuse an output, given by name, that is an input or another output under any of its names."""
    users = {_identity(0 if path == "-" else path): "an input" for path in inputs}
    for name, path in outputs.items():
        if is_data_name(Path(path).name):
            for folder in filter(os.path.isdir, inputs):
                if Path(path).resolve().is_relative_to(Path(folder).resolve()):
                    raise SettingsError(
                        f"{name} cannot go to {path}, which would be read as part of {folder}"
                    )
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
