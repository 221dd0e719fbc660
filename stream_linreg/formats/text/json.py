"""What a JSON object means, and the layout that repeats that meaning."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any

from stream_linreg import limits
from stream_linreg.formats.categories import EXACT_INTEGERS
from stream_linreg.formats.envelopes.signs import Signs
from stream_linreg.formats.naming import TOO_DEEP, TOO_MANY_FIELDS, FieldRoles, Path, field_at
from stream_linreg.formats.text.dialect import Dialect
from stream_linreg.formats.text.event import Event, record_text
from stream_linreg.formats.text.scanner.layouts import (
    CATEGORY,
    END,
    FEATURE,
    ID,
    START,
    TARGET,
    Layouts,
    LayoutStep,
)
from stream_linreg.formats.text.scanner.values import json_syntax
from stream_linreg.formats.text.spelling import Spelling, UnusableError, shown
from stream_linreg.formats.text.vectors import SPARSE_KEYS, dense_form, is_sparse_vector
from stream_linreg.settings.model import ModelSettings

SPACE = " \t\r\n"
_TOKEN = re.compile(rb'"(?:[^"\\]|\\.)*+"|[{}\[\],:]|[^\s{}\[\],:"]+')


class _Number(str):
    """A number as it was written, which an id must keep."""

    __slots__ = ()


# Unlike the faster parsers, this one takes the NaN and Infinity that Python producers write.
_parse = json.JSONDecoder(parse_float=_Number, parse_int=_Number, parse_constant=_Number).raw_decode


class JsonEvents:
    names: tuple[str, ...] = ()
    always_has_target = False

    def __init__(self, model: ModelSettings, dialect: Dialect) -> None:
        self._roles, self.signs = FieldRoles(model), Signs()
        self._spelling = Spelling(model, dialect)
        self._reads_vectors = not model.former_reading
        self.syntax = json_syntax(self._spelling, dialect)

    def read(self, record: bytes) -> Event | None:
        """The event, or None for a blank record."""
        text = record_text(record).strip(SPACE)
        if not text:
            return None
        if text[0] != "{":
            raise UnusableError("not a JSON object")
        if text[-1] != "}":
            raise UnusableError("broken JSON: the object is truncated, or other text follows it")
        try:
            root, end = _parse(text)
            if end < len(text):
                raise UnusableError("broken JSON: other text follows the object; try --format json")
            return self._event(root)
        except json.JSONDecodeError as error:
            raise UnusableError(f"broken JSON: {error.msg} (character {error.pos + 1})") from None
        except RecursionError:
            raise UnusableError(TOO_DEEP) from None
        except UnicodeEncodeError:
            raise UnusableError("broken JSON: a \\u escape is half of a surrogate pair") from None

    def _leaves(self, container: Any, path: Path) -> Iterator[tuple[Path, Any]]:
        if isinstance(container, dict):
            self.signs.note(container, path)
        if path and (refusal := self._roles.refusal(path)):
            raise UnusableError(refusal)
        if path and self._reads_vectors and isinstance(container, dict) and is_sparse_vector(container):
            container = dense_form(container, field_at(path)[1])
        for key, value in container.items() if isinstance(container, dict) else enumerate(container):
            if isinstance(value, dict | list):
                yield from self._leaves(value, (*path, key))
            else:
                yield (*path, key), value

    def _event(self, root: dict[str, Any]) -> Event:
        event = Event()
        has_x = isinstance(root.get("x"), dict | list)
        seen: set[tuple[bool, str]] = set()
        for path, value in self._leaves(root, ()):
            in_x, name = field = field_at(path)
            if field in seen:
                raise UnusableError(f"two fields flatten to the name {shown(name)}")
            if len(seen) == limits.MAX_FIELDS:
                raise UnusableError(TOO_MANY_FIELDS)
            seen.add(field)
            name.encode()  # refuses lone surrogates
            role = self._roles.of(in_x, name, has_x)
            if role == FEATURE:
                event.set_feature(name, self._value(event, value, name))
            elif role == CATEGORY:
                event.set_feature(name, self._category(value))
            elif role == TARGET:
                event.set_target(self._value(event, value, name))
            elif role == ID and not (in_x and (False, name) in seen):
                event.id_is_number = isinstance(value, _Number) and value[-1].isdigit()
                usable = event.id_is_number or type(value) is str
                event.id = value.encode() if usable else b""
        return event

    def _value(self, event: Event, value: Any, name: str) -> float | str:
        if type(value) is str:
            return event.read(self._spelling, name, value)
        return math.nan if value is None else float(value)

    def _category(self, value: Any) -> float | str:
        is_long = (
            type(value) is _Number and value.lstrip("-").isdigit() and abs(float(value)) >= EXACT_INTEGERS
        )
        if type(value) is str or is_long:
            return self._spelling.category(value)
        return math.nan if value is None else float(value)

    def prepare(self, layouts: Layouts) -> None:
        """Nothing is known of JSON before an event has been read."""

    def teach(self, record: bytes, layouts: Layouts) -> bool:
        """Add the layout of a record that `read` accepted. True if any of it was new."""
        if not record.lstrip().startswith(b"{"):
            return False
        steps = list(self._steps(record.rstrip(b"\r\n")))
        claims = [claim for step in steps for claim in step.claims]
        # `read` never saw the value that a repeated key overwrote, so such a layout is unchecked.
        own = set(claims)
        return len(own) == len(claims) and not self._admits_vector(own, layouts) and layouts.add(steps)

    def _admits_vector(self, claims: set[Any], layouts: Layouts) -> bool:
        """Whether these fields and the known ones could match a sparse vector, which only `read` can read."""
        for in_x, name in claims if self._reads_vectors else ():
            if name.endswith(SPARSE_KEYS):
                stem = name[: name.rfind(".") + 1]
                parts = [(in_x, stem + key) for key in SPARSE_KEYS]
                if (stem or in_x) and all(part in claims or layouts.has_claim(part) for part in parts):
                    return True
        return False

    def _claim(self, in_x: bool, name: str) -> tuple[bool, str]:
        """A field that an event may hold only once. The id is the same field inside `x` and beside it."""
        return in_x and name != self._roles.id, name

    def _steps(self, record: bytes) -> Iterator[LayoutStep]:
        """Cut valid JSON at its scalar values. A context is all that a literal's meaning depends on."""
        path: list[str | int] = []
        claims: list[object] = []
        context: object = START
        literal_start = 0
        has_x = opens_x = expects_key = False
        for match in _TOKEN.finditer(record):
            token = match[0]
            if token in b"{[":
                if path:
                    claims.append(self._claim(*field_at(tuple(path))))
                if path == ["x"]:
                    has_x = opens_x = True
                expects_key = token == b"{"
                path.append("" if expects_key else 0)
            elif token in b"}]":
                path.pop()
                expects_key = False
            elif token == b",":
                if isinstance(path[-1], int):
                    path[-1] += 1
                else:
                    expects_key = True
            elif expects_key:
                path[-1] = json.loads(token) if b"\\" in token else token[1:-1].decode()
                expects_key = False
            elif token != b":":
                in_x, name = field_at(tuple(path))
                role = self._roles.of(in_x, name, has_x)
                claims.append(self._claim(in_x, name))
                after = (has_x, *path[:-1], path[-1] if isinstance(path[-1], int) else None)
                literal = record[literal_start : match.start()]
                yield LayoutStep(context, literal, role, name, after, tuple(claims), opens_x)
                context, literal_start, claims, opens_x = after, match.end(), [], False
        yield LayoutStep(context, record[literal_start:], END, "", START, tuple(claims), opens_x)
