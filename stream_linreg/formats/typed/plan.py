"""A schema unrolled into nodes, each of which knows its field's name and role.

Elements of arrays and maps, and the levels of a type that holds itself, get nodes when a record first has
them. So a plan is a cache: what it holds changes the order of `names`, and never a meaning.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from stream_linreg import limits
from stream_linreg.formats.blocks import shared
from stream_linreg.formats.envelopes.route import AFTER, BEFORE, CHANGE_FIELDS, Route, not_an_event
from stream_linreg.formats.naming import TOO_DEEP, TOO_MANY_FIELDS, FieldRoles, Path, field_at
from stream_linreg.formats.text.scanner.layouts import CATEGORY, FEATURE, ID, SKIP, TARGET
from stream_linreg.formats.typed import nodes as n
from stream_linreg.formats.typed.shapes import Field, Shape

PLANNED_AHEAD = 4 * limits.MAX_FIELDS  # nodes that are made before any record asks for them
MOST_NODES = 8 * limits.MAX_FIELDS  # past these, a new plan takes over at the next block

REASONS = {
    n.MALFORMED: "the record does not fit its schema",
    n.LOST: "an earlier record of its block does not fit the schema, so this one cannot be found",
    n.TOO_LARGE: f"the record is over {limits.MAX_EVENT_BYTES >> 20} MiB, or holds too many values",
    n.TOO_WIDE: TOO_MANY_FIELDS,
    n.TOO_NESTED: TOO_DEEP,
    n.IRREGULAR: "the record is not in its usual form",
    n.BAD_TEXT: "a string is not valid UTF-8",
    n.TWICE: "two fields flatten to one name",
}

# Where a node is: on the way to the event, in it, in the row as it was before a change, or in none of them.
SEEKING, INSIDE, FORMER, PASSED = range(4)


class Place(NamedTuple):
    where: int
    path: Path = ()  # while SEEKING, what is left of the way
    has_x: bool = False
    around: tuple[Shape, ...] = ()  # the containers that it is in


def _leads(shape: Shape, path: Path) -> bool:
    if not path:
        return True
    holders = [one.fields[0].shape if one.wire == n.ARRAY else one for one in shape.options()]
    return any(_leads(inner, path[1:]) for holder in holders for inner in holder.named(str(path[0])))


class Plan:
    def __init__(self, shape: Shape, roles: FieldRoles, route: Route) -> None:
        self._roles, self._route = roles, route
        self.tables = n.PlanTables(
            np.zeros(64, n.NODE), np.zeros(16, np.int64), np.zeros(16, np.int32), np.zeros((0, 2), np.int64)
        )
        self.reasons = dict(REASONS)  # by node
        self.labels: dict[int, str] = {}  # the field's name, by node
        self.symbol_text = bytearray()
        self.has_target = self._has_own_id = False
        self._keys: dict[str, int] = {}
        self._names: tuple[str, ...] = ()
        self._size, self._elements = n.ROOT + 1, 0
        self._containers: dict[int, tuple[Shape, Place]] = {}
        self._first_symbols: dict[Shape, int] = {}
        self._by_key: dict[tuple[int, str | int], int] = {}

        path: Path = route.path
        self.is_change = route.opens and path in ((), (AFTER,)) and all(map(shape.named, CHANGE_FIELDS))
        if self.is_change:
            path = (AFTER,)
        elif not _leads(shape, path) and _leads(shape, tuple(roles.target.split("."))):
            path = ()
        nodes = self.tables.nodes
        nodes["meaning"][n.MALFORMED : n.ROOT], nodes["role"][: n.ROOT] = n.REFUSAL, SKIP
        nodes["wire"][n.TOP], nodes["first"][n.TOP], nodes["count"][n.TOP] = n.RECORD, n.ROOT, 1
        self._set(n.ROOT, Field(None, shape), Place(SEEKING, path))
        if not _leads(shape, path):
            self._refuse(n.ROOT, route.absent)
        self.expand(n.ROOT)

    @property
    def names(self) -> tuple[str, ...]:
        if len(self._names) != len(self._keys):
            self._names = shared(tuple(self._keys))
        return self._names

    @property
    def full(self) -> bool:
        return self._size > MOST_NODES

    def is_passed(self, index: int) -> bool:
        """Whether it is a container of which nothing is wanted."""
        is_passed = index in self._containers and self._containers[index][1].where == PASSED
        return is_passed and self.tables.nodes["meaning"][index] == n.NOTHING

    def expand(self, index: int, ahead: bool = True) -> None:
        """Make a container's children and, `ahead`, those of the containers in it."""
        waiting = deque([index])
        while waiting:
            index = waiting.popleft()
            if index in self._containers and self.tables.nodes["first"][index] == n.UNPLANNED:
                for child in self._make_children(index):
                    shape, place = self._containers.get(child, (None, None))
                    is_due = ahead and self._size < PLANNED_AHEAD and place and shape not in place.around
                    if shape and (shape.wire == n.UNION or is_due):
                        waiting.append(child)

    def element(self, parent: int, key: str | int) -> int:
        """The node of an array's or map's element."""
        if (parent, key) not in self._by_key:
            shape, place = self._containers[parent]
            index = self._by_key[parent, key] = self._reserve(1)
            inner = place._replace(path=(*place.path, key), around=(*place.around, shape))
            self._set(index, shape.fields[0], inner)
            self.expand(index, ahead=False)
        return self._by_key[parent, key]

    def file_element(self, code: int, index: int) -> None:
        """Let kernels find an element by its code."""
        codes, elements = self.tables.codes, self.tables.elements
        if 2 * self._elements >= len(codes):
            size, self._elements = 4 * len(codes), 0
            self.tables = self.tables._replace(
                codes=np.zeros(size, np.int64), elements=np.zeros(size, np.int32)
            )
            for pair in zip(codes[elements > 0].tolist(), elements[elements > 0].tolist(), strict=True):
                self.file_element(*pair)
            codes, elements = self.tables.codes, self.tables.elements
        slot = code % len(codes)
        while elements[slot] and codes[slot] != code:
            slot = (slot + 1) % len(codes)
        self._elements += not elements[slot]
        codes[slot], elements[slot] = code, index

    def _reserve(self, count: int) -> int:
        first, self._size = self._size, self._size + count
        if self._size > len(nodes := self.tables.nodes):
            self.tables = self.tables._replace(nodes=np.append(nodes, np.zeros(self._size, n.NODE)))
        return first

    def _refuse(self, index: int, reason: str) -> None:
        self.tables.nodes["meaning"][index], self.reasons[index] = n.REFUSAL, reason

    def _make_children(self, index: int) -> range:
        shape, place = self._containers[index]
        first, named = self._reserve(len(shape.fields)), self.tables.nodes["named"][index]
        leaders: dict[str, int] = {}
        inner = place if shape.wire == n.UNION else place._replace(around=(*place.around, shape))
        for child, field in enumerate(shape.fields, first):
            self._set(child, field, Place(PASSED, around=inner.around) if named else self._step(inner, field))
            if field.oneof:
                self.tables.nodes["leader"][child] = leaders.setdefault(field.oneof, child)
        node = self.tables.nodes[index]
        node["first"], node["count"] = first, len(shape.fields)
        node["implicits"] = self.tables.nodes["implicit"][first : self._size].sum()
        return range(first, self._size)

    def _step(self, place: Place, field: Field) -> Place:
        """From a container's place to that of one of its fields."""
        if field.name is None or place.where == PASSED or field.shape.meaning == n.PART:
            return place
        if place.where != SEEKING:
            return place._replace(path=(*place.path, field.name))
        if place.path[:1] == (field.name,):
            return place._replace(path=place.path[1:])
        is_former = self.is_change and field.name == BEFORE and len(place.around) == 1
        return Place(FORMER if is_former else PASSED, around=place.around)

    def _set(self, index: int, field: Field, place: Place) -> None:
        shape, node = field.shape, self.tables.nodes[index]
        node["wire"], node["scale"], node["role"], node["leader"] = shape.wire, shape.scale, SKIP, index
        node["size"], node["number"] = shape.size or len(shape.symbols or shape.fields), field.number
        if shape.meaning == n.PART:
            node["meaning"] = n.NOTHING if place.where == PASSED else n.PART
        elif shape.wire not in (n.NULL, n.UNION):
            place = self._value(index, shape, place) if shape.is_value else self._holder(index, shape, place)
        node["implicit"] = field.implicit and node["meaning"] != n.NOTHING
        if shape.wire >= n.RECORD:
            self._containers[index] = shape, place
            node["first"] = 0 if shape.wire == n.MESSAGE and place.where == PASSED else n.UNPLANNED
            node["named"] = shape.wire in (n.ARRAY, n.MAP) and place.where in (INSIDE, FORMER)

    def _holder(self, index: int, shape: Shape, place: Place) -> Place:
        """Gives the place that a container's contents are in."""
        passed, is_root = Place(PASSED, around=place.around), not place.around
        if place.where == SEEKING and not place.path and shape.wire != n.ARRAY:
            if shape.wire == n.MAP and not is_root:
                self._refuse(index, not_an_event("a map"))
                return passed
            self.tables.nodes["meaning"][index] = n.EVENT
            self._has_own_id = bool(self._roles.id and shape.named(self._roles.id))
            return Place(INSIDE, (), not all(option.is_value for option in shape.named("x")), place.around)
        if place.where == SEEKING and shape.wire == n.MAP:
            return passed
        if place.where in (INSIDE, FORMER) and place.path:
            is_wrapper = shape.wire == n.MESSAGE and all(one.name is None for one in shape.fields)
            if not is_wrapper and (refusal := self._roles.refusal(place.path)):
                if place.where == INSIDE:
                    self._refuse(index, refusal)
                return passed
        return place

    def _value(self, index: int, shape: Shape, place: Place) -> Place:
        node, role, name = self.tables.nodes[index], SKIP, ""
        if place.where in (INSIDE, FORMER) and place.path:
            in_x, name = field_at(place.path)
            role = self._roles.of(in_x, name, place.has_x)
            role = SKIP if role == ID and in_x and self._has_own_id else role
        if place.where == FORMER:
            role = n.FORMER_TARGET if role == TARGET else SKIP
        elif place.where == SEEKING and not place.path:
            if shape.meaning in (n.TEXT, n.BINARY):
                role = n.JSON_TEXT
            else:
                self._refuse(index, not_an_event("a single value"))
        is_opaque = shape.meaning == n.BINARY and role not in (CATEGORY, ID, n.JSON_TEXT)
        if role == SKIP or shape.meaning == n.NOTHING or is_opaque:
            return Place(PASSED, around=place.around)
        self.has_target |= role == TARGET
        self.labels[index] = name
        node["meaning"], node["as_written"] = shape.meaning, role == CATEGORY
        node["role"] = self._keys.setdefault(name, len(self._keys)) if role in (FEATURE, CATEGORY) else role
        if shape.meaning == n.SYMBOL:
            node["first"] = self._symbols_of(shape)
        return place

    def _symbols_of(self, shape: Shape) -> int:
        if shape not in self._first_symbols:
            self._first_symbols[shape], rows = len(self.tables.symbols), []
            for number, symbol in sorted(shape.symbols.items()):
                rows.append((number, len(self.symbol_text) << 32 | len(symbol.encode())))
                self.symbol_text += symbol.encode()
            symbols = np.concatenate((self.tables.symbols, np.array(rows, np.int64).reshape(-1, 2)))
            self.tables = self.tables._replace(symbols=symbols)
        return self._first_symbols[shape]
