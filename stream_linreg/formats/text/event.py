"""One event as a Python parser reads it, and the checks that all formats share."""

from dataclasses import dataclass, field

from stream_linreg import limits
from stream_linreg.formats.protocol import WRONG_FORMAT
from stream_linreg.formats.text.spelling import Spelling, UnusableError, shown, unit_of

OVERSIZE_SAMPLE = 1024  # bytes of an over-size event that count as its original
TOO_LONG = f"the event is over the size limit of {limits.MAX_EVENT_BYTES >> 20} MiB"
NOT_UTF8 = "the text is not valid UTF-8: a file in another encoding needs --encoding"
BAD_TARGET = "the target is not a number: "

_TEXT_BYTES = b"\t\n\v\f\r" + bytes(range(32, 256))
_NO_SCHEMA = "they are read with a schema registry's id before them, or from an Avro container file"


@dataclass(slots=True)
class Event:
    cells: dict[str, float | bytes] = field(default_factory=dict)  # without missing values
    y: float | None = None  # NaN if the field is there and its value is missing
    id: bytes = b""
    id_is_number: bool = False
    with_units: list[tuple[str, float, str]] = field(default_factory=list)

    def read(self, spelling: Spelling, name: str, text: str) -> float | str:
        """What the text stands for. A number's unit is noted, since the number does not show it."""
        value = spelling.read(text, name)
        if type(value) is float and value == value and unit_of(text):
            self.with_units.append((name, value, text))
        return value

    def set_feature(self, name: str, value: float | str) -> None:
        if isinstance(value, str):
            self.cells[name] = value.encode()
        elif value == value:
            self.cells[name] = value

    def set_target(self, value: float | str) -> None:
        if isinstance(value, str):
            raise UnusableError(BAD_TARGET + shown(value))
        self.y = value


def record_text(record: bytes) -> str:
    """The record as text, or the reason why it is none."""
    if record[:1] == b"\0" and len(record) >= 5 and any(record):
        raise UnusableError(
            f"{WRONG_FORMAT}, and looks like Avro or Protobuf from a schema registry "
            f"(magic byte 0, schema id {int.from_bytes(record[1:5])}): "
            "on Kafka, give --schema-registry URL"
        )
    if record.startswith((b"Obj\x01", b"\xc3\x01")):
        raise UnusableError(f"{WRONG_FORMAT}, and looks like Avro with no schema registry's id before it")
    try:
        return record.decode().removeprefix("\ufeff")
    except UnicodeDecodeError:
        raise UnusableError(NOT_UTF8) from None


def reject_reason(record: bytes, complaint: str) -> str:
    """The parser's complaint would mislead if the record is not text at all."""
    if (
        record[:1] == b"{"
        or not record[:64].translate(None, _TEXT_BYTES)
        or complaint.startswith(WRONG_FORMAT)
    ):
        return complaint
    return f"{WRONG_FORMAT}, perhaps Avro or Protobuf: {_NO_SCHEMA}"
