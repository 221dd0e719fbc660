"""Arrow's stream format from a pipe or a packed file, one message at a time."""

import base64
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from stream_linreg import limits
from stream_linreg.arrays import Block
from stream_linreg.errors import InputError
from stream_linreg.formats.arrow.batches import BatchDecoder
from stream_linreg.formats.arrow.tables import slices
from stream_linreg.formats.binary import ARROW_STREAM
from stream_linreg.formats.buffers import InputBuffer
from stream_linreg.formats.merging import merged, within
from stream_linreg.formats.protocol import Decoded

_END_BYTES = 8  # of the mark that closes a stream


class _Feed:
    """A file for pyarrow: the saved opening, then the buffer. Nothing is consumed until a batch is whole."""

    closed = False

    def __init__(self, buffer: InputBuffer, opening: bytes) -> None:
        self._buffer, self._opening, self._given = buffer, opening, 0

    def read(self, size: int) -> bytes:
        if self._opening:
            part, self._opening = self._opening[:size], self._opening[size:]
            return part
        if self._given + size > limits.MAX_INFLATED_BYTES:
            raise InputError(
                f"an Arrow batch from a pipe may have {limits.MAX_INFLATED_BYTES >> 20} MiB: write a file"
            )
        while len(self._buffer) < self._given + size and self._buffer.fill():
            pass
        part = self._buffer.view()[self._given : min(self._given + size, len(self._buffer))].tobytes()
        self._given += len(part)
        return part

    def consume(self) -> None:
        self._buffer.consume(self._given)
        self._given = 0


class ArrowCutter:
    """A `Cutter`. Its dialect is the opening of a stream with the same schema and dictionaries."""

    terminators = b""

    def __init__(
        self, buffer: InputBuffer, known: dict[str, Any] | None, decoder_for: Callable[[Any], BatchDecoder]
    ) -> None:
        self._buffer, self._feed = buffer, _Feed(buffer, base64.b64decode(known["opening"]) if known else b"")
        self._reader, self._last = self._checked(partial(pa.ipc.open_stream, self._feed)), None
        if self._reader is None:
            raise buffer.interruption or InputError("the Arrow stream has no schema")
        self._feed.consume()
        self._start, self._decoder = buffer.offset, decoder_for(self._reader.schema)

    def pieces(self) -> Iterator[Callable[[], Block]]:
        if (
            self._buffer.offset != self._start
            and "dictionary<" in str(self._reader.schema)
            and self._buffer.peek(_END_BYTES + 1)[_END_BYTES:]
        ):
            raise InputError(
                "a packed Arrow stream with dictionaries cannot be resumed: unpack it for a new model"
            )
        while (batch := self._checked(partial(next, self._reader, None))) is not None:
            if batch.num_rows:
                self._feed.consume()
                self._last = batch
                yield partial(self._decode, self._checked(partial(lambda whole: list(slices(whole)), batch)))
        if self._buffer.complete:
            self._feed.consume()
            if self._buffer.peek(1):
                raise InputError("other data follows the end of the Arrow stream")

    def _decode(self, parts: list[Any]) -> Block:
        blocks = [Decoded(self._decoder.decode(part)) for part in parts]
        return merged([within(one, np.full(len(one.block), k)) for k, one in enumerate(blocks)]).block

    def _checked(self, read: Callable[[], Any]) -> Any:
        try:
            return read()
        except (pa.ArrowException, OSError) as error:
            if self._buffer.interruption:
                return None
            raise InputError(f"the Arrow stream is truncated or damaged: {str(error)[:200]!r}") from None

    def dialect(self) -> dict[str, Any]:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, self._reader.schema) as writer:
            if self._last is not None:
                writer.write_batch(self._last.slice(0, 0))
        return {"format": ARROW_STREAM, "opening": base64.b64encode(sink.getvalue()[:-_END_BYTES]).decode()}

    def first_event(self, head: bytes) -> bytes:
        return head

    def ends_mid_event(self) -> bool:
        return False
