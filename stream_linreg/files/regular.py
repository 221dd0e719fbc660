"""Reads a file from where earlier runs left it, after the rest of any file that was rotated away."""

import logging
import os
import re
from collections.abc import Callable, Collection, Generator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from stream_linreg.errors import InputError
from stream_linreg.files.content import Content, RawInput, StopSignal
from stream_linreg.files.ledger import Bookmark, FileIdentity, Ledger, find_match
from stream_linreg.files.progress import InputPart, InputProgress
from stream_linreg.formats import Formats
from stream_linreg.formats.buffers import BufferPool, InputBuffer, Stopped
from stream_linreg.settings.input import InputSettings

log = logging.getLogger("stream_linreg")

STDIN = "-"


@contextmanager
def opened(path: str) -> Iterator[int]:
    # Without O_NONBLOCK, opening a FIFO waits for its writer and cannot be stopped.
    fd = os.dup(0) if path == STDIN else os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        yield fd
    finally:
        os.close(fd)


@dataclass
class FileReader:
    ledger: Ledger
    wait_for_ledger: Callable[[], None]  # until every part given so far has been recorded in it
    given_paths: Collection[str]
    formats: Formats
    settings: InputSettings
    pool: BufferPool
    stop: StopSignal

    def content(self, fd: int) -> Content:
        """Of a regular file, from its start."""
        return Content(RawInput(fd, self.stop, from_start=True), self.settings.encoding)

    def read(self, fd: int, name: str, resumes: bool) -> Iterator[InputPart]:
        """What is new in a file. Without `resumes` that is all of it, and it may be a pipe."""
        raw = RawInput(fd, self.stop, from_start=resumes)
        buffer = InputBuffer(Content(raw, self.settings.encoding), self.pool, hashed=resumes)
        cutter = self.formats.cutter(buffer, name, raw.live)
        progress, bookmark = InputProgress(name), None
        if resumes:
            identity = FileIdentity(name, buffer, cutter)
            progress = yield from self._resume(fd, name, identity, buffer)
        for decode in cutter.pieces():
            bookmark = identity.bookmark() if resumes else None
            yield InputPart(progress, decode, partial(self.record, progress, bookmark), raw.offset)
        if buffer.interruption:
            raise buffer.interruption
        yield InputPart(progress, None, partial(self.record, progress, bookmark, at_end=True), raw.offset)

    def record(self, progress: InputProgress, bookmark: Bookmark | None, at_end: bool = False) -> None:
        # While known events are being skipped, the old bookmark is still the further one.
        if bookmark and progress.events and (at_end or progress.events >= progress.known_events):
            previous, progress.bookmark = progress.bookmark, bookmark._replace(events=progress.events)
            self.ledger.record(progress.bookmark, previous)

    def _resume(
        self, fd: int, name: str, identity: FileIdentity, buffer: InputBuffer
    ) -> Generator[InputPart, None, InputProgress]:
        """Move the buffer past what was learned before."""
        if buffer.stopped:
            raise Stopped  # the identity rests on fewer bytes than the next run will see
        self.wait_for_ledger()
        mark, changed = None, False
        if candidates := self.ledger.candidates(identity):
            mark, changed = find_match(
                identity, candidates, InputBuffer(self.content(fd), self.pool, hashed=True)
            )
        if mark is None:
            if (old := self.ledger.latest_at(identity.path)) and (path := self._find_rotated(name, old)):
                log.info("%s was rotated to %s, which is finished first", name, path)
                with opened(path) as rotated:
                    yield from self.read(rotated, path, resumes=True)
            return InputProgress(name)
        if not changed:
            buffer.skip_to(mark.length)
            log.info("%s: its first %d events were read before, and are skipped", name, mark.events)
            return InputProgress(name, mark, mark.events)
        return self.after_change(name, mark, " (its last line may have been half written)" * mark.open)

    def after_change(self, name: str, mark: Bookmark, note: str) -> InputProgress:
        """Where to go on in a file that has changed in the part that was learned."""
        if self.settings.on_change == "stop":
            raise InputError(
                f"the {mark.events} events that were learned from this file have changed since"
                f"{note}: give --on-change "
                f"continue to go on after event {mark.events}, or --on-change restart to learn it all again"
            )
        known_events = mark.events if self.settings.on_change == "continue" else 0
        return InputProgress(name, mark, known_events=known_events)

    def _find_rotated(self, path: str, old: Bookmark) -> str | None:
        """Where the file that `path` used to name is now. Warns of events that may be missed."""
        file, given = Path(path), set(map(os.path.realpath, self.given_paths))
        name, stem = re.escape(file.name), re.escape(file.name.partition(".")[0])
        pattern = re.compile(rf"{name}[-._].+|{stem}[-._]\d.*")  # a.csv.1, a-2030.csv
        beside = {each for each in file.parent.glob("*") if pattern.fullmatch(each.name) and each.is_file()}
        newer: list[str] = []
        for each in map(str, sorted(beside - {file}, key=os.path.getmtime, reverse=True)):
            if self._begins_as(each, old):
                if newer:
                    log.warning(
                        "%s may have been rotated to %s too: give such files as inputs",
                        path,
                        ", ".join(newer),
                    )
                return each
            if os.path.realpath(each) not in given:
                newer.append(each)
        log.warning(
            "%s is not the file of which %d events were read, and that one is not beside it. "
            "If it was rotated and had more events, give it as an input too",
            *(path, old.events),
        )
        return None

    def _begins_as(self, path: str, old: Bookmark) -> bool:
        with suppress(OSError), opened(path) as fd:
            buffer = InputBuffer(self.content(fd), self.pool, hashed=True)
            whole = buffer.skip_to(old.length)
            if buffer.stopped:
                raise Stopped
            return whole and buffer.digest() == old.digest
        return False
