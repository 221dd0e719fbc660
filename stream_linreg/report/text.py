"""Users' text, made safe to show: nothing in it can move a cursor, reorder a line or start a new one."""

import re
from typing import Any

import msgspec

# DEL, C1 controls, line separators and the marks that change the direction of text. JSON lets these pass.
_UNSAFE_IN_JSON = "\x7f-\x9f\u2028-\u202e\u2066-\u2069"
_JSON_ESCAPES = re.compile(f"[{_UNSAFE_IN_JSON}]")
_ESCAPES = re.compile(f"[\x00-\x1f\ud800-\udfff{_UNSAFE_IN_JSON}]")


def printable(text: str) -> str:
    return _ESCAPES.sub(lambda found: ascii(found[0])[1:-1], text)


def json_line(value: Any) -> str:
    """One line of JSON, in which a number that is not finite is null."""
    return json_lines([value])


def json_lines(values: list[Any]) -> str:
    lines = msgspec.json.Encoder().encode_lines(values).decode()
    return _JSON_ESCAPES.sub(lambda found: f"\\u{ord(found[0]):04x}", lines)
