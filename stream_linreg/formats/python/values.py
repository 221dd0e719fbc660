"""Python values, read as the decoder reads the same values in JSON."""

import datetime
import math
import numbers
from collections.abc import Mapping
from decimal import Decimal
from functools import lru_cache
from typing import Any

import numpy as np

from stream_linreg.arrays import Bytes
from stream_linreg.errors import InputError
from stream_linreg.formats.blocks import padded, text_cell
from stream_linreg.formats.categories import EXACT_INTEGERS
from stream_linreg.formats.text.dialect import Dialect
from stream_linreg.formats.text.event import BAD_TARGET, TOO_LONG
from stream_linreg.formats.text.spelling import Spelling, UnusableError, shown, unit_of
from stream_linreg.limits import MAX_EVENT_BYTES, MAX_FIELDS
from stream_linreg.settings.model import ModelSettings, is_named

NO_TEXT = padded()
CONTAINERS = (Mapping, list, tuple, np.ndarray)
NUMBER_TYPES = frozenset(
    {float, int, bool, *(np.dtype(code).type for code in "?" + np.typecodes["AllInteger"] + "efd")}
)
_SPELLINGS_KEPT = 4_096
_LONGEST_KEPT = 100  # characters


def plain(value: Any) -> Any:
    """What JSON would hold for a value. A date is its ISO text, and a duration its seconds."""
    if value is None or type(value).__name__ in ("NAType", "NaTType") or value is np.ma.masked:
        return None
    if isinstance(value, np.datetime64):
        return None if np.isnat(value) else str(value.astype("M8[us]")).removesuffix(".000000")
    if isinstance(value, np.timedelta64 | datetime.timedelta):
        return (
            float(value / np.timedelta64(1, "s")) if isinstance(value, np.generic) else value.total_seconds()
        )
    if isinstance(value, str | int):
        return value
    if isinstance(value, np.integer | np.bool_):
        return value.item()
    if isinstance(value, Decimal) and value.as_tuple().exponent == 0:
        return int(value)
    if isinstance(value, numbers.Real | Decimal):
        return float(value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if type(value).__name__ == "Period":
        return plain(value.start_time)
    if type(value).__name__ in ("Interval", "UUID"):
        return str(value)
    if isinstance(value, np.ndarray):
        return list(value) if value.ndim else plain(value[()])
    if isinstance(value, Mapping):
        return dict(value)
    raise InputError(f"a value of type {type(value).__name__} is no number, text, date, dict or list")


def field_names(keys: Any) -> tuple[str, ...]:
    names = tuple(map(str, keys))
    if len(names) > MAX_FIELDS:
        raise InputError(f"there are {len(names):,} fields, over the limit of {MAX_FIELDS:,}")
    if len(set(names)) < len(names):
        raise InputError(f"two fields have the name {shown(max(names, key=names.count))}")
    _utf8("".join(names))
    return names


@lru_cache(maxsize=8)
def numbered_names(count: int, sparse: bool = False) -> tuple[str, ...]:
    """The limit on fields is on those of one event, so a `sparse` matrix may have more."""
    return (tuple if sparse else field_names)(f"x{j}" for j in range(count))


def _utf8(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError:
        raise InputError(f"the text {shown(text)} has half of a surrogate pair") from None


class TextStore:
    """The text of a block's cells, and of the numbers that had a unit."""

    def __init__(self) -> None:
        self._bytes = bytearray()
        self.with_units: list[tuple[int, str, float, str]] = []

    def note_unit(self, event: int, name: str, cell: float, value: Any) -> None:
        if type(value) is str and cell == cell and unit_of(value):
            self.with_units.append((event, name, cell, value))

    def add(self, text: bytes) -> float:
        """Keep the text, and give its cell's value."""
        self._bytes += text
        return text_cell(len(self._bytes) - len(text), len(text))

    def array(self) -> Bytes:
        return padded(self._bytes) if self._bytes else NO_TEXT


class ValueReader:
    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self._spelling = Spelling(settings, Dialect("json"))
        self.categories = self._spelling.categories
        self._spell_again = lru_cache(_SPELLINGS_KEPT)(self._spell)

    def read(self, value: Any, name: str, is_feature: bool = True) -> float | bytes:
        """A single value as a number, NaN if it is missing, or text."""
        if type(value) is not str and type(value) not in NUMBER_TYPES:
            try:
                value = plain(value)
            except InputError as error:
                if is_named(name, self.settings.ignore):
                    return math.nan
                raise InputError(f"in {shown(name)}, {error}") from None
        if isinstance(value, str):
            spell = self._spell_again if len(value) <= _LONGEST_KEPT else self._spell
            return spell(value, name, is_feature)
        try:
            number = math.nan if value is None else float(value)
        except OverflowError:
            number = math.inf
        is_long = abs(number) >= EXACT_INTEGERS and isinstance(value, int | np.integer)
        if is_long and is_feature and self.categories.as_written(name):
            return self._spell(str(Decimal(int(value))), name, True)  # `str` refuses a very long int
        return number

    def target(self, value: Any) -> float:
        if type(value) is float:
            return value
        if isinstance(value, CONTAINERS) and getattr(value, "shape", None) != ():
            raise InputError(f"{BAD_TARGET}a {type(value).__name__}")
        number = self.read(value, self.settings.target, is_feature=False)
        if isinstance(number, bytes):
            raise InputError(BAD_TARGET + shown(number.decode()))
        return number

    def _spell(self, text: str, name: str, is_feature: bool) -> float | bytes:
        if len(text) > MAX_EVENT_BYTES:
            raise InputError(TOO_LONG)
        is_category = is_feature and self.categories.as_written(name)
        try:
            meaning = self._spelling.category(text) if is_category else self._spelling.read(text, name)
        except UnusableError:
            raise InputError(
                f"the decimal mark of {shown(text)} in {shown(name)} is in doubt: pass it as a number"
            ) from None
        return _utf8(meaning) if isinstance(meaning, str) else meaning
