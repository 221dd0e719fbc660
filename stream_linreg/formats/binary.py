"""Files that begin with a signature. Their libraries are imported only when one is met."""

import importlib.util
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from stream_linreg.errors import InputError
from stream_linreg.formats.buffers import InputBuffer
from stream_linreg.formats.protocol import Cutter, events_a_piece
from stream_linreg.settings.input import InputSettings
from stream_linreg.settings.model import ModelSettings

if TYPE_CHECKING:
    from stream_linreg.formats.arrow.batches import BatchDecoder
    from stream_linreg.formats.typed.walking import RecordWalker

AVRO, PARQUET, ARROW_FILE, ARROW_STREAM = "avro", "Parquet", "an Arrow file", "arrow"
# Parquet's is followed by a page's header or, in a file of no rows, by the footer. Both begin so.
_SIGNATURES = {
    b"Obj\x01": AVRO,
    b"PAR1\x15": PARQUET,
    b"ARROW1\0": ARROW_FILE,
    b"\xff\xff\xff\xff": ARROW_STREAM,
}
SIGNATURE_BYTES = 8


def kind_of(head: bytes) -> str | None:
    return next((kind for signature, kind in _SIGNATURES.items() if head.startswith(signature)), None)


def _peek_kind(buffer: InputBuffer) -> str | None:
    """It waits for another byte only while a signature may yet come."""
    for size in range(1, SIGNATURE_BYTES):
        head = buffer.peek(size)
        if (kind := kind_of(head)) or not any(signature.startswith(head) for signature in _SIGNATURES):
            return kind
    return None


class BinaryFormat:
    def __init__(self, model: ModelSettings, settings: InputSettings) -> None:
        self._settings, self.most_events = (model, settings), events_a_piece(model)
        self._walker_for = lru_cache(maxsize=1)(self._walker)
        self.batch_decoder = lru_cache(maxsize=1)(self._batch_decoder)

    def record_decoder(self) -> None:
        return None

    def cutter(
        self, buffer: InputBuffer, name: str, live: bool, dialect: dict[str, Any] | None
    ) -> Cutter | None:
        kind = dialect["format"] if dialect else _peek_kind(buffer)
        if kind == AVRO:
            from stream_linreg.formats.avro.container import AvroCutter

            return AvroCutter(buffer, live, dialect, self._walker_for, self.most_events)
        if kind == ARROW_STREAM:
            require_pyarrow()
            from stream_linreg.formats.arrow.stream import ArrowCutter

            return ArrowCutter(buffer, dialect, self.batch_decoder)
        if kind in (PARQUET, ARROW_FILE):
            raise InputError(f"this is {kind}, which is read from its end: give it by name, and not packed")
        return None

    def _walker(self, schema: str) -> "RecordWalker":
        from stream_linreg.formats.avro.schema import shape_of
        from stream_linreg.formats.avro.walker import walk_avro
        from stream_linreg.formats.typed.walking import RecordWalker

        return RecordWalker(walk_avro, shape_of(schema), *self._settings)

    def _batch_decoder(self, schema: Any) -> "BatchDecoder":
        from stream_linreg.formats.arrow.batches import BatchDecoder

        return BatchDecoder(schema, *self._settings)


def require_pyarrow() -> None:
    if importlib.util.find_spec("pyarrow") is None:
        raise InputError(
            "Parquet and Arrow need pyarrow: run `pip install pyarrow`, or install the extra [arrow]"
        )
