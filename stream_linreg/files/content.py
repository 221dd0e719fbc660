"""An input's content as UTF-8 bytes, from a file or a pipe, compressed or not."""

import codecs
import fcntl
import os
import select
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from stream_linreg.errors import InputError
from stream_linreg.formats.buffers import READ_BYTES, Stopped

PIPE_BYTES = 1 << 20  # the largest pipe that Linux allows to every user
LINGER = 0.002  # seconds for which a read from a pipe gathers more, since small blocks are costly
GZIP, ZSTD, ZSTD_SKIPPED = b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18"  # pzstd begins with the last
# zstd's library sets no bound on its output. This many bytes give 32 MiB at most.
ZSTD_STEP = 1 << 10


class StopSignal:
    """Wakes a reader that waits on a pipe. Safe to set from a signal handler."""

    def __init__(self) -> None:
        self.is_set = self.closed = False
        self.fd, self._writer = os.pipe()

    def set(self) -> None:
        if not self.is_set:
            self.is_set = True
            os.write(self._writer, b"!")

    def close(self) -> None:
        self.closed = True
        os.close(self.fd)
        os.close(self._writer)


def pipe_identity(fd: int) -> str:
    """Equal for as long as one pipe stays open somewhere; empty for a regular file.

    A named pipe keeps its inode after its last close, but not the capacity that `RawInput` set.
    """
    status, capacity = os.fstat(fd), 0
    if stat.S_ISFIFO(status.st_mode) and hasattr(fcntl, "F_GETPIPE_SZ"):
        capacity = fcntl.fcntl(fd, fcntl.F_GETPIPE_SZ)
    return "" if stat.S_ISREG(status.st_mode) else f"{status.st_dev} {status.st_ino} {capacity}"


def _write(fd: int, data: bytes | memoryview) -> int:
    with open(fd, "wb", closefd=False) as file:
        return file.write(data)


class RawInput:
    """Reads a descriptor. With `from_start` it keeps its own offset, so several can share a file."""

    def __init__(self, fd: int, stop: StopSignal, from_start: bool) -> None:
        self.offset = 0
        self.live = not stat.S_ISREG(os.fstat(fd).st_mode)
        self._fd, self._stop, self._from_start = fd, stop, from_start
        self._ended = False
        self._splices = stat.S_ISFIFO(os.fstat(fd).st_mode) and hasattr(os, "splice")
        self._poll = select.poll()
        self._poll.register(fd, select.POLLIN)
        self._poll.register(stop.fd, select.POLLIN)
        if self.live and hasattr(fcntl, "F_SETPIPE_SZ"):
            with suppress(OSError):  # not a pipe, or over the user's quota
                fcntl.fcntl(fd, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
                fcntl.fcntl(fd, fcntl.F_SETPIPE_SZ, READ_BYTES)

    def readinto(self, view: memoryview) -> int:
        """Wait for some bytes, and give their count; 0 at the end."""
        if self._from_start:
            return self._gather(len(view), lambda done: os.preadv(self._fd, [view[done:]], self.offset))
        return self._gather(len(view), lambda done: os.readv(self._fd, [view[done:]]))

    def copy_to(self, file: int) -> int:
        """Like `readinto`, but to a file. A spliced byte is in the pipe or in the file at every instant."""
        if self._splices:
            return self._gather(READ_BYTES, lambda done: os.splice(self._fd, file, READ_BYTES - done))
        return self._gather(READ_BYTES, lambda done: _write(file, os.read(self._fd, READ_BYTES - done)))

    def _gather(self, most: int, take: Callable[[int], int]) -> int:
        size, deadline = 0, None
        while size < most and not self._ended:
            wait = None if deadline is None else 1000 * (deadline - time.monotonic())
            if (wait is not None and wait <= 0) or (self.live and not self._poll.poll(wait)):
                break
            if self._stop.is_set:
                if size:
                    break
                raise Stopped
            with suppress(BlockingIOError):
                count = take(size)
                size, self.offset, self._ended = size + count, self.offset + count, count == 0
                deadline = deadline or time.monotonic() + LINGER
        return size

    def read(self, size: int) -> bytes:
        buffer = memoryview(bytearray(size))
        return bytes(buffer[: self.readinto(buffer)])


def _chunks(first: bytes, raw: RawInput) -> Iterator[bytes]:
    """An empty chunk means that the next one may have to be waited for. Later stages pass it on."""
    yield from (first, b"")
    # Small chunks inflate within the CPU's cache. A pipe's are larger, because each becomes a Block.
    buffer = memoryview(bytearray(READ_BYTES // (4 if raw.live else 32)))
    while size := raw.readinto(buffer):
        yield from (bytes(buffer[:size]), b"")


def _inflated(chunks: Iterator[bytes]) -> Iterator[bytes]:
    from isal import isal_zlib

    member = None
    for chunk in chunks:
        more = False
        if not chunk:
            yield chunk
        while more or (chunk := chunk if member else chunk.lstrip(b"\0")):  # tapes pad with zeros
            member = member or isal_zlib.decompressobj(wbits=31)
            try:
                content = member.decompress(chunk, READ_BYTES)
            except isal_zlib.error as error:  # type: ignore[misc]
                raise InputError(f"the gzip data is damaged ({error})") from None
            if content:
                yield content
            chunk, more = member.unconsumed_tail, len(content) == READ_BYTES
            if member.eof:
                chunk, more, member = member.unused_data, False, None
    if member:
        raise InputError("the gzip data is truncated; every whole event before the cut was read")


def _unpacked_zstd(chunks: Iterator[bytes]) -> Iterator[bytes]:
    import zstandard

    context, frame, content = zstandard.ZstdDecompressor(), None, bytearray()
    for chunk in chunks:
        for start in range(0, len(chunk), ZSTD_STEP):
            part = chunk[start : start + ZSTD_STEP]
            while part:
                frame = frame or context.decompressobj()
                try:
                    content += frame.decompress(part)
                except zstandard.ZstdError as error:
                    yield bytes(content)
                    raise InputError(
                        f"the zstd data is damaged, or was packed with --long ({error})"
                    ) from None
                part, frame = (frame.unused_data, None) if frame.eof else (b"", frame)
            if len(content) >= READ_BYTES:
                yield bytes(content)
                content.clear()
        yield bytes(content)
        content.clear()
    if frame:
        raise InputError("the zstd data is truncated; every whole event before the cut was read")


def _transcoded(chunks: Iterator[bytes], encoding: str) -> Iterator[bytes]:
    # Bytes that the encoding does not allow become invalid UTF-8, which rejects only their event.
    decoder = codecs.getincrementaldecoder(encoding)("surrogateescape")
    try:
        for chunk in chunks:
            yield decoder.decode(chunk).encode(errors="surrogatepass")
        yield decoder.decode(b"", final=True).encode(errors="surrogatepass")
    except UnicodeError as error:
        raise InputError(f"the text is not in --encoding {encoding}: {error}") from None


class Content:
    """Plain UTF-8 goes straight from the descriptor into the caller's buffer."""

    def __init__(self, raw: RawInput, encoding: str) -> None:
        self._raw, self.live = raw, raw.live
        first = raw.read(1)
        while any(mark != first and mark.startswith(first) for mark in (GZIP, ZSTD, ZSTD_SKIPPED)) and (
            more := raw.read(1)
        ):
            first += more
        self._pending = memoryview(b"")
        self._chunks: Iterator[bytes] | None = None
        if first == GZIP:
            self._chunks = _inflated(_chunks(first, raw))
        elif first in (ZSTD, ZSTD_SKIPPED):
            self._chunks = _unpacked_zstd(_chunks(first, raw))
        if codecs.lookup(encoding).name not in ("utf-8", "utf-8-sig"):
            self._chunks = _transcoded(self._chunks or _chunks(first, raw), encoding)
        if self._chunks is None:
            self._pending = memoryview(first)

    def copy_to(self, file: int) -> int:
        """Wait for some bytes, and write all that was taken from the input to a file; 0 at the end."""
        size, self._pending = _write(file, self._pending), memoryview(b"")
        if self._chunks is None:
            return size or self._raw.copy_to(file)
        for chunk in self._chunks:
            size += _write(file, chunk)
            if size and not chunk:
                break
        return size

    def readinto(self, view: memoryview) -> int:
        """Wait for some bytes, and give their count; 0 at the end."""
        while not self._pending:
            if self._chunks is None:
                return self._raw.readinto(view)
            chunk = next(self._chunks, None)
            if chunk is None:
                return 0
            self._pending = memoryview(chunk)
        size = min(len(view), len(self._pending))
        view[:size], self._pending = self._pending[:size], self._pending[size:]
        return size
