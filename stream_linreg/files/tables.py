"""Parquet and Arrow files, which are known by a hash of all their bytes and resumed by row.

Their Bookmark's `length` counts rows, and its `open` says that rows were left.
"""

import logging
import os
from collections.abc import Iterator
from functools import partial

import xxhash

from stream_linreg.files.ledger import Bookmark, path_code
from stream_linreg.files.progress import InputPart, InputProgress
from stream_linreg.files.regular import FileReader
from stream_linreg.formats.binary import require_pyarrow
from stream_linreg.formats.buffers import Stopped

log = logging.getLogger("stream_linreg")

_HASHED_BYTES = 256 << 10  # at a time, within the CPU's cache


def read_table_file(
    files: FileReader, fd: int, name: str, kind: str, constants: dict[str, str], resumes: bool
) -> Iterator[InputPart]:
    """`constants` are fields that all its rows have."""
    require_pyarrow()
    from stream_linreg.formats.arrow.tables import first_row, read_table, with_constants

    size, progress, mark, rows = os.fstat(fd).st_size, InputProgress(name), None, 0
    if resumes:
        first = xxhash.xxh32_intdigest(f"{constants}".encode(errors="replace") + first_row(fd, kind))
        mark = Bookmark(0, _digest(files, fd, constants), 0, True, path_code(name), first, 0, 0)
        progress = _resume(files, name, mark)
        if (old := progress.bookmark) and old.digest == mark.digest:
            rows = old.length
            if not old.open:
                yield InputPart(progress, None, lambda: None, size)
                return
    for batch, share in read_table(fd, kind, rows, files.formats.binary.most_events):
        if files.stop.is_set:
            raise Stopped
        batch, rows = with_constants(batch, constants), rows + batch.num_rows
        decode = partial(files.formats.binary.batch_decoder(batch.schema).decode, batch)
        after = mark and mark._replace(length=rows)
        yield InputPart(progress, decode, partial(files.record, progress, after), int(size * share))
    after = mark and mark._replace(length=rows, open=False)
    yield InputPart(progress, None, partial(files.record, progress, after, at_end=True), size)


def _digest(files: FileReader, fd: int, constants: dict[str, str]) -> int:
    hasher, view, offset = (
        xxhash.xxh3_64(f"{constants}".encode(errors="replace")),
        memoryview(bytearray(_HASHED_BYTES)),
        0,
    )
    while count := os.preadv(fd, [view], offset):
        if files.stop.is_set:
            raise Stopped
        hasher.update(view[:count])
        offset += count
    return hasher.intdigest()


def _resume(files: FileReader, name: str, file: Bookmark) -> InputProgress:
    files.wait_for_ledger()
    if same := files.ledger.with_digest(file.digest):
        mark = max(same, key=lambda mark: (mark.length, not mark.open))
        log.info("%s: its first %d events were read before, and are skipped", name, mark.events)
        return InputProgress(name, mark, mark.events)
    if (old := files.ledger.latest_at(file.path)) and old.first_event == file.first_event:
        return files.after_change(name, old, "")
    if old and old.open:
        log.warning(
            "%s has replaced a file of which only %d events were read: give that one as an input too",
            name,
            old.events,
        )
    return InputProgress(name)
