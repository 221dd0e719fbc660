"""Settings that say how input is written. Whatever is left out is read from the input itself."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from stream_linreg import limits
from stream_linreg.errors import SettingsError

NO_UNWRAPPING = "none"


class InputSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    format: Annotated[
        Literal["auto", "jsonl", "json", "csv"],
        Meta(description="How events are written; json is an array, or objects that span lines."),
    ] = "auto"
    columns: Annotated[
        tuple[str, ...], Meta(description="Names of the cells of CSV that has no header.")
    ] = ()
    encoding: Annotated[str, Meta(description="Text encoding of files and stdin.")] = "utf-8"
    delimiter: Annotated[str | None, Meta(description="What separates CSV cells: one character, or tab.")] = (
        None
    )
    decimal: Annotated[
        Literal[".", ","] | None, Meta(description="The decimal mark; the other one groups thousands.")
    ] = None
    unwrap: Annotated[
        str | None,
        Meta(
            description="The event is at this path: an object, a list, or JSON text. none keeps envelopes.",
            extra={"placeholder": "PATH"},
        ),
    ] = None
    on_change: Annotated[
        Literal["stop", "continue", "restart"],
        Meta(
            description="If a file has changed where it was learned: fail, skip as many events, or reread it."
        ),
    ] = "stop"

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding)
        except (LookupError, ValueError):
            raise SettingsError(f"--encoding {self.encoding!r} is unknown; try cp1252 or utf-16") from None
        mark = self.separator
        if mark is not None and (
            len(mark) != 1 or not mark.isascii() or mark.isalnum() or mark in '"\r\n.+-'
        ):
            raise SettingsError(f"--delimiter takes tab or one ASCII mark such as ';', not {mark!r}")
        if self.format in ("json", "jsonl") and (self.columns or mark):
            raise SettingsError(f"--columns and --delimiter describe CSV, not --format {self.format}")
        if self.unwrap not in (None, NO_UNWRAPPING) and (self.format == "csv" or self.columns or mark):
            raise SettingsError("--unwrap is for nested events, and CSV has none")
        if len(self.columns) > limits.MAX_FIELDS:
            raise SettingsError(f"--columns takes at most {limits.MAX_FIELDS} names")

    @property
    def separator(self) -> str | None:
        """The delimiter as a character."""
        return "\t" if self.delimiter in ("tab", "\\t") else self.delimiter
