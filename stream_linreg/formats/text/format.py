"""JSON and CSV as one `Format`, since only an input's first lines can tell them apart."""

from functools import lru_cache, partial
from typing import Any

from stream_linreg.errors import SettingsError
from stream_linreg.formats.buffers import InputBuffer
from stream_linreg.formats.text.cutter import TextCutter
from stream_linreg.formats.text.decoder import TextDecoder
from stream_linreg.formats.text.dialect import Dialect
from stream_linreg.settings.input import InputSettings
from stream_linreg.settings.model import ModelSettings


class TextFormat:
    def __init__(self, model: ModelSettings, settings: InputSettings) -> None:
        self._model, self._settings = model, settings
        self._decoder_for = lru_cache(maxsize=1)(partial(TextDecoder, model, unwrap=settings.unwrap))

    def record_decoder(self) -> TextDecoder:
        columns, delimiter, decimal = self._settings.columns, self._settings.separator, self._settings.decimal
        if not columns and (self._settings.format == "csv" or delimiter):
            raise SettingsError("CSV records have no header: name their cells with --columns")
        dialect = Dialect("csv" if columns else "json", columns, delimiter or ",")
        return TextDecoder(self._model, dialect.with_given_decimal(decimal), self._settings.unwrap)

    def cutter(
        self, buffer: InputBuffer, name: str, live: bool, dialect: dict[str, Any] | None
    ) -> TextCutter:
        known = Dialect(**dialect)._replace(columns=tuple(dialect["columns"])) if dialect else None
        return TextCutter(buffer, name, live, known, self._model, self._settings, self._decoder_for)
