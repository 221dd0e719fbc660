"""One setting, as read off a group's Struct: its names, its help, and how text becomes its value."""

import csv
import datetime
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, get_args

import msgspec
from msgspec import inspect

from stream_linreg.errors import SettingsError
from stream_linreg.settings.spans import SPAN, read_span

PREFIX = "STREAM_LINREG_"
Group = type[msgspec.Struct]


@dataclass(frozen=True)
class Setting:
    key: str
    annotation: Any
    kinds: tuple[inspect.Type, ...]  # the members of its union, or its one type
    default: Any
    help: str
    flag_only: bool
    placeholder: str | None  # for --help, where its type says too little

    @property
    def flag(self) -> str:
        return "--" + self.key.replace("_", "-")

    @property
    def variable(self) -> str:
        return PREFIX + self.key.upper()

    @property
    def choices(self) -> list[str]:
        return [str(v) for kind in self.kinds if isinstance(kind, inspect.LiteralType) for v in kind.values]

    def takes(self, *kinds: type[inspect.Type]) -> bool:
        return any(isinstance(kind, kinds) for kind in self.kinds)

    def convert(self, value: Any, where: str) -> Any:
        """The checked value of a flag's or variable's text, or of a TOML value."""
        reading = value
        if self.takes(inspect.VarTupleType):
            reading = _names(value)
        elif value == "" and self.takes(inspect.NoneType):
            return None
        elif self.placeholder == SPAN["placeholder"]:
            reading = _seconds(value, where)
        elif isinstance(value, str) and self.takes(inspect.IntType, inspect.FloatType):
            reading = _number(value)
        lenient = self.takes(inspect.BoolType, inspect.IntType)  # "true", and 1e6 for a count
        try:
            return msgspec.convert(reading, self.annotation, strict=not lenient)
        except msgspec.ValidationError as error:
            raise SettingsError(f"{where} cannot be {value!r}: {self._expectation(error)}") from None

    def _expectation(self, error: msgspec.ValidationError) -> str:
        if not self.choices or "Expected `float` " in str(error):
            return str(error).replace("`", "").replace(" | null", "").replace("Expected", "expected")
        number = ["a number"] if self.takes(inspect.IntType, inspect.FloatType) else []
        return "expected " + " or ".join([*number, *self.choices])


def _number(text: str) -> int | float | str:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return text


def _seconds(value: Any, where: str) -> Any:
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if not isinstance(value, str):
        return value
    if (seconds := read_span(value)) is not None:
        return seconds
    if isinstance(number := _number(value), str):
        raise SettingsError(f"{where} cannot be {value!r}: expected a span such as 90, 90s, 15m, 2h or 7d")
    return number


def split_names(text: str) -> list[str]:
    """Comma-separated names; one that holds a comma goes in double quotes."""
    return [name for row in csv.reader(text.splitlines(), skipinitialspace=True) for name in row if name]


def _names(value: Any) -> Any:
    if isinstance(value, str):
        return split_names(value)
    items = value if isinstance(value, list) else [value]
    return [str(item) if type(item) in (int, float) else item for item in items]


def _kinds(kind: inspect.Type) -> tuple[inspect.Type, ...]:
    if isinstance(kind, inspect.Metadata):
        return _kinds(kind.type)
    if isinstance(kind, inspect.UnionType):
        return tuple(inner for member in kind.types for inner in _kinds(member))
    return (kind,)


@cache
def settings_of(group: Group) -> dict[str, Setting]:
    settings = {}
    for field in msgspec.structs.fields(group):
        meta = next(extra for extra in get_args(field.type)[1:] if extra.description)
        settings[field.encode_name] = Setting(
            key=field.encode_name,
            annotation=field.type,
            kinds=_kinds(inspect.type_info(field.type)),
            default=None if field.default is msgspec.NODEFAULT else field.default,
            help=meta.description,
            flag_only=bool(meta.extra and meta.extra.get("flag_only")),
            placeholder=(meta.extra or {}).get("placeholder"),
        )
    return settings
