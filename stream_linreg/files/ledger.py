"""How far each file has been read. A file is known by its content, so it may be renamed, or grow."""

import os
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import xxhash

from stream_linreg.formats.buffers import TAIL_BYTES, InputBuffer
from stream_linreg.formats.protocol import Cutter

HEAD_BYTES = 4096
LEAST_HEAD_BYTES = 256  # files at different paths must share so many to count as versions of one file
TAIL_SEARCH_BYTES = 1024  # how far an edit may have moved the end of the learned part


class Bookmark(NamedTuple):
    """The part of a file that has been read. The short hashes tell an edited file from a new one."""

    length: int
    digest: int
    events: int
    open: int  # 1 if its last event was not closed, so that more of it may have come since
    path: int
    first_event: int
    head: int
    tail: int

    def encode(self) -> str:
        return " ".join(f"{number:x}" for number in self)

    @classmethod
    def decode(cls, text: str) -> "Bookmark":
        return cls(*(int(number, 16) for number in text.split()))


def _short(content: bytes) -> int:
    return xxhash.xxh32_intdigest(content)


def path_code(path: str) -> int:
    return _short(os.fsencode(os.path.realpath(path)))


class FileIdentity:
    """What can be told of a file from its path and first events. `buffer` is at the first event."""

    def __init__(self, path: str, buffer: InputBuffer, cutter: Cutter) -> None:
        self._start, self._head = buffer.offset, buffer.peek(HEAD_BYTES)
        self.cutter, self._buffer = cutter, buffer
        self.path = path_code(path)
        self.first_event = _short(cutter.first_event(self._head))

    def half(self, length: int) -> int:
        """Half of the events' bytes, so that one edit cannot touch both the head and the tail."""
        return max(length - self._start, 0) // 2

    def head(self, length: int) -> int:
        return _short(self._head[: self.half(length)])

    def bookmark(self) -> Bookmark:
        """For all that has been consumed. The count of events is known only after decoding."""
        length, is_open = self._buffer.offset, self.cutter.ends_mid_event()
        tail = _short(self._buffer.tail[-self.half(length) :])
        return Bookmark(
            length, self._buffer.digest(), 0, is_open, self.path, self.first_event, self.head(length), tail
        )


class Ledger:
    def __init__(self, saved: Iterable[str]) -> None:
        self._encoded: dict[Bookmark, str] = {}
        self._by_first_event: defaultdict[int, set[Bookmark]] = defaultdict(set)
        self._by_digest: defaultdict[int, set[Bookmark]] = defaultdict(set)
        self._latest_by_path: dict[int, Bookmark] = {}
        for text in saved:
            self.record(Bookmark.decode(text), None)

    def encode(self) -> list[str]:
        return list(self._encoded.values())

    def record(self, mark: Bookmark, previous: Bookmark | None) -> None:
        """Note progress. A mark made at another path stays, since that copy may be given again."""
        if previous in self._encoded and previous is not None and previous.path == mark.path:
            del self._encoded[previous]
            self._by_first_event[previous.first_event].discard(previous)
            self._by_digest[previous.digest].discard(previous)
            if not self._by_digest[previous.digest]:
                del self._by_digest[previous.digest]
        self._encoded[mark] = mark.encode()
        self._by_first_event[mark.first_event].add(mark)
        self._by_digest[mark.digest].add(mark)
        self._latest_by_path[mark.path] = mark

    def latest_at(self, path: int) -> Bookmark | None:
        """The mark of whatever file was last read at the path with this code."""
        return self._latest_by_path.get(path)

    def with_digest(self, digest: int) -> set[Bookmark]:
        return self._by_digest.get(digest, set())

    def candidates(self, file: FileIdentity) -> list[Bookmark]:
        """The marks that may be this file's, shortest first."""
        latest = self.latest_at(file.path)
        return sorted(self._by_first_event.get(file.first_event, set()) | ({latest} if latest else set()))


def find_match(
    file: FileIdentity, candidates: list[Bookmark], buffer: InputBuffer
) -> tuple[Bookmark | None, bool]:
    """The file's bookmark, if any, and whether the part before it has changed. `buffer` reads it anew."""
    intact = None
    edited = []
    whole_file = False
    for mark in candidates:
        same_path = mark.path == file.path
        buffer.skip_to(mark.length - TAIL_SEARCH_BYTES - TAIL_BYTES)
        nearby = buffer.tail + buffer.peek(2 * TAIL_SEARCH_BYTES + TAIL_BYTES) if same_path else b""
        if buffer.skip_to(mark.length) and buffer.digest() == mark.digest:
            following = buffer.peek(1)
            if mark.open and following not in file.cutter.terminators:
                edited.append(mark)
            else:
                intact, whole_file = mark, not following
        elif same_path:
            if mark.first_event == file.first_event or _holds_tail(nearby, file, mark):
                edited.append(mark)
        elif (
            not intact and file.half(mark.length) >= LEAST_HEAD_BYTES and file.head(mark.length) == mark.head
        ):
            edited.append(mark)
    if buffer.interruption and (buffer.stopped or buffer.offset < candidates[-1].length):
        raise buffer.interruption
    if intact and (whole_file or not edited or edited[-1].length <= intact.length):
        return intact, False
    return (edited[-1], True) if edited else (None, False)


def _holds_tail(nearby: bytes, file: FileIdentity, mark: Bookmark) -> bool:
    size = min(file.half(mark.length), TAIL_BYTES)
    return size >= 32 and any(
        _short(nearby[i : i + size]) == mark.tail for i in range(len(nearby) - size + 1)
    )
