"""The rows of a Parquet or Arrow file, in batches of bounded size, from any row on."""

import os
from collections.abc import Iterator
from itertools import islice
from typing import Any

import pyarrow as pa

from stream_linreg.errors import InputError
from stream_linreg.formats.arrow.columns import plain
from stream_linreg.formats.binary import ARROW_FILE, PARQUET
from stream_linreg.formats.protocol import EVENTS_A_PIECE

# A batch has about this many values at most.
BATCH_VALUES = 1 << 19
_PROBE_ROWS = 16
_READ_BYTES = 64 << 10  # at a time from each column, so that a row group is never held whole


def _batch_rows(rows: int, columns: int, size: int) -> int:
    """For a table of so many rows, columns and bytes. Lists count as a value for each eight bytes."""
    return max(1, BATCH_VALUES * rows // max(rows * columns, size // 8, 1))


def slices(batch: Any, most: int = EVENTS_A_PIECE) -> Iterator[Any]:
    batch.validate(full=True)  # the columns' buffers are read as they are
    step = min(most, _batch_rows(batch.num_rows, batch.num_columns, batch.nbytes))
    return (batch.slice(first, step) for first in range(0, batch.num_rows, step))


def read_table(fd: int, kind: str, first: int, most: int) -> Iterator[tuple[Any, float]]:
    """Each batch from row `first` on, with the share of the file that has then been read."""
    size = os.fstat(fd).st_size
    with pa.OSFile(f"/dev/fd/{fd}") as file:
        try:
            file.seek(0)
            for batch, done, share in (
                _parquet(file, first, most) if kind == PARQUET else _ipc(file, kind, size, most)
            ):
                if done > first:
                    yield batch.slice(max(batch.num_rows - (done - first), 0)), share
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise InputError(f"the table is truncated or damaged: {str(error).strip()[:200]!r}") from None


def _parquet(file: Any, first: int, most: int) -> Iterator[tuple[Any, int, float]]:
    import pyarrow.parquet

    table = pyarrow.parquet.ParquetFile(
        file,
        buffer_size=_READ_BYTES,
        pre_buffer=False,
        coerce_int96_timestamp_unit="us",
        page_checksum_verification=True,
    )
    done, is_probed = 0, most <= _PROBE_ROWS
    for number in range(table.num_row_groups):
        group = table.metadata.row_group(number)
        if done + group.num_rows <= max(first, done):
            done += group.num_rows
            continue
        if not is_probed:  # the footer does not tell how long a string is that a dictionary repeats
            is_probed = True
            for probe in islice(table.iter_batches(_PROBE_ROWS, [number], use_threads=False), 1):
                most = min(most, _batch_rows(probe.num_rows, probe.num_columns, probe.nbytes))
        step = _batch_rows(group.num_rows, group.num_columns, group.total_byte_size)
        for batch in table.iter_batches(min(step, most), [number], use_threads=False):
            done += batch.num_rows
            yield batch, done, done / max(table.metadata.num_rows, done, 1)


def _ipc(file: Any, kind: str, size: int, most: int) -> Iterator[tuple[Any, int, float]]:
    if kind == ARROW_FILE:
        reader = pa.ipc.open_file(file)
        count = reader.num_record_batches
        batches = ((reader.get_batch(number), (number + 1) / count) for number in range(count))
    else:
        batches = ((batch, file.tell() / size) for batch in pa.ipc.open_stream(file))
    done = 0
    for whole, share in batches:
        for batch in slices(whole, most):
            done += batch.num_rows
            yield batch, done, share


def with_constants(batch: Any, constants: dict[str, str]) -> Any:
    """With a column for each that it lacks."""
    for name, value in constants.items():
        if name not in batch.schema.names:
            batch = batch.append_column(name, pa.repeat(value, batch.num_rows))
    return batch


def first_row(fd: int, kind: str) -> bytes:
    """The same however the file was written, and whatever follows."""
    for batch, _ in read_table(fd, kind, 0, most=1):
        return b"".join(
            plain(column).slice(0, 1).to_string().encode() for column in batch.to_struct_array().flatten()
        )
    return b""
