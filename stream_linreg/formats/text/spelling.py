"""What a piece of text stands for: a number, a missing value, or itself."""

import math
import re

from stream_linreg.formats.categories import CategoryFields, plainly_a_number
from stream_linreg.formats.text.affixes import without_affixes
from stream_linreg.formats.text.dialect import Dialect
from stream_linreg.settings.model import ModelSettings

BLANKS = " \t"
MISSING = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "-nan", "null", "NULL", "\\N")
WORDS = {
    **dict.fromkeys(MISSING, math.nan),
    **dict.fromkeys(("true", "True", "TRUE"), 1.0),
    **dict.fromkeys(("false", "False", "FALSE"), 0.0),
    **{
        sign + word: float(sign + word)
        for sign in ("", "+", "-")
        for word in ("inf", "Inf", "INF", "infinity", "Infinity")
    },
}
GROUP_MARKS = " '’\u00a0\u202f"
UNITS = "$€£¥₹%"
_WIDE_FORMS = "−－＋．，０１２３４５６７８９"
_TO_ASCII = str.maketrans(_WIDE_FORMS, "--+.,0123456789")
# Beside digits and signs, all that a formatted number can hold.
FORMAT_MARKS = f".,(){GROUP_MARKS}{UNITS}{_WIDE_FORMS}"

_PLAIN = {
    mark: re.compile(rf"[+-]?(?:\d+(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?", re.ASCII) for mark in ".,"
}
_GROUPED = {
    mark: re.compile(
        rf"(\d+|[1-9]\d{{0,2}}([{other}{GROUP_MARKS}])\d{{3}}(?:\2\d{{3}})*{lakhs})(?:[{mark}](\d+))?",
        re.ASCII,
    )
    for mark, other, lakhs in ((".", ",", r"|[1-9]\d?(?:,\d\d)+,\d{3}"), (",", ".", ""))
}
_PADDING = f" \u00a0\u202f{UNITS}"
_UNIT = re.compile(f"[{UNITS}]")
_OCTET = r"(?:[01]?\d?\d|2[0-4]\d|25[0-5])"
_ADDRESS = re.compile(rf"{_OCTET}(?:\.{_OCTET}){{3}}")


class UnusableError(Exception):
    """An event must be rejected; the message is the reason."""


def shown(text: str) -> str:
    """A user's text, short and quoted, for a message."""
    return repr(text if len(text) <= 40 else text[:40] + "…")


def unit_of(text: str) -> str | None:
    if affixed := without_affixes(text.strip(BLANKS)):
        return affixed.unit
    return found[0] if (found := _UNIT.search(text)) else None


def plain_number(text: str, decimal: str) -> float | None:
    return float(text.replace(",", ".")) if _PLAIN[decimal].fullmatch(text) else None


def formatted_number(text: str, decimal: str, affixes: bool = True) -> float | None:
    """A number as spreadsheets show it: 1,234.5 or $12 or 5 %, and negative as (3) or 3-.

    With `affixes`, also as reports do: EUR 12, 7.5K, 3 kg, 36.9* or, for zero, $-.
    """
    number = _bare_number(text, decimal, 0)
    if number is None and affixes and (affixed := without_affixes(text)):
        return _bare_number(affixed.core, decimal, affixed.power)
    return number


def _bare_number(text: str, decimal: str, power: int) -> float | None:
    if _ADDRESS.fullmatch(text):
        return None
    text, sign = (text if text.isascii() else text.translate(_TO_ASCII)).strip(_PADDING), ""
    if text.startswith("(") and text.endswith(")"):
        text, sign = text[1:-1], "-"
    elif text.startswith(("+", "-")):
        text, sign = text[1:], text[0]
    elif text.endswith("-"):
        text, sign = text[:-1], "-"
    if match := _GROUPED[decimal].fullmatch(text.strip(_PADDING)):
        whole, _, fraction = match.groups("")
        return float(f"{sign}{''.join(filter(str.isdigit, whole))}.{fraction}e{power}")
    return None


def spelled_number(text: str, decimal: str, affixes: bool = True) -> float | None:
    number = plain_number(text, decimal)
    return formatted_number(text, decimal, affixes) if number is None else number


class Spelling:
    """Reads the text of cells and JSON strings for one dialect."""

    def __init__(self, model: ModelSettings, dialect: Dialect) -> None:
        self.decimal = dialect.decimal or "."
        self.affixes = not model.former_reading
        # A --missing value that is a number is left to the engine, so that -200.0 matches -200.
        sentinels = {word.strip(BLANKS): plain_number(word.strip(BLANKS), ".") for word in model.missing}
        self.words = WORDS | {word: math.nan for word, number in sentinels.items() if number is None}
        self.missing_numbers = [number for number in sentinels.values() if number is not None]
        self.categories = CategoryFields(model, dialect.columns)
        self._settled = dialect.decimal is not None
        # In JSON and ordinary CSV, "1,2" is a list rather than a number in the wrong dialect.
        ordinary = dialect.delimiter == "," and self.decimal == "."
        self._doubts_other_mark = not dialect.decimal_given and not ordinary
        self._not_numbers = {name.casefold() for name in (*model.ignore, *model.categorical)}
        self._chosen = (
            {name.casefold() for name in (*model.features, model.target)} if model.features else None
        )

    def matters(self, field: str) -> bool:
        """Whether the model may use this field as a number."""
        name = field.casefold()
        return name not in self._not_numbers and (self._chosen is None or name in self._chosen)

    def category(self, text: str) -> float | str:
        """As `read`, but a number only for a boolean, or for text that is plainly one."""
        text = text.strip(BLANKS)
        if (word := self.words.get(text)) is not None and not math.isinf(word):
            return word
        if (number := plainly_a_number(text)) is not None:
            return number
        if self.missing_numbers and spelled_number(text, self.decimal, False) in self.missing_numbers:
            return math.nan
        return text

    def read(self, text: str, field: str) -> float | str:
        """A number, NaN for a missing value, or the text without its padding."""
        text = text.strip(BLANKS)
        number = plain_number(text, self.decimal)
        if number is None:
            number = self.words.get(text)
        if number is not None:
            return number
        if text[0].isalpha() and not (self.affixes and without_affixes(text)):
            return text
        number = formatted_number(text, self.decimal, self.affixes)
        other = formatted_number(text, "," if self.decimal == "." else ".", self.affixes)
        if other is None or other == number:
            return text if number is None else number
        if number is not None and self._settled:
            return number
        if not self.matters(field) or (number is None and not self._doubts_other_mark):
            return text
        if number is None and self.decimal == "." and "," not in text:
            return text  # such as a version number
        raise UnusableError(
            f"the decimal mark of {shown(text)} in {shown(field)} is in doubt: set --decimal . or --decimal ,"
        )
