"""Tells, at no cost to plain JSON, when records must be searched for envelopes.

The scanner matches only keys that the Python parser has read. So until that parser has met the keys of an
envelope, no record that the scanner took can be one.
"""

import re
from typing import Any

from stream_linreg.formats.envelopes.route import BRANCHES, CHANGE_FIELDS, PAYLOAD, SCHEMA

_KEYS = frozenset((SCHEMA, PAYLOAD, *CHANGE_FIELDS))
_SCALAR = rb'"(?:[^"\\]|\\.)*+"|[^\s{}\[\],:"]++'

UNION = re.compile(rb'\{\s*"(?:%b)"\s*:\s*(%b)\s*\}' % ("|".join(BRANCHES).encode(), _SCALAR))


class Signs:
    def __init__(self) -> None:
        self._keys: set[str] = set()
        self.of_envelopes = self.of_unions = False

    def note(self, container: dict[str, Any], path: tuple[Any, ...]) -> None:
        if path:
            self.of_unions |= next(iter(container), None) in BRANCHES
        elif not _KEYS.isdisjoint(container):
            self._keys |= _KEYS.intersection(container)
            self.of_envelopes = self._keys >= {SCHEMA, PAYLOAD} or self._keys >= set(CHANGE_FIELDS)
