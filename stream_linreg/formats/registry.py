"""The one place where a format is chosen."""

from collections.abc import Callable
from typing import Any

from stream_linreg.formats.binary import BinaryFormat
from stream_linreg.formats.buffers import InputBuffer
from stream_linreg.formats.protocol import Cutter, Format, RecordDecoder
from stream_linreg.formats.text.format import TextFormat
from stream_linreg.settings.input import InputSettings
from stream_linreg.settings.model import ModelSettings

# Each is asked in turn. Text has no signature and takes whatever is left, so it stays last.
FORMATS: tuple[Callable[[ModelSettings, InputSettings], Format], ...] = (BinaryFormat, TextFormat)


class Formats:
    """One serves all the inputs of a source, so that files that are written alike share a decoder."""

    def __init__(self, model: ModelSettings, settings: InputSettings) -> None:
        self.all: list[Format] = [kind(model, settings) for kind in FORMATS]
        self.binary = next(each for each in self.all if isinstance(each, BinaryFormat))

    def cutter(
        self, buffer: InputBuffer, name: str, live: bool, dialect: dict[str, Any] | None = None
    ) -> Cutter:
        return next(found for each in self.all if (found := each.cutter(buffer, name, live, dialect)))


def record_decoder(model: ModelSettings, settings: InputSettings) -> RecordDecoder:
    return next(found for each in Formats(model, settings).all if (found := each.record_decoder()))
