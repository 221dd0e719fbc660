"""A schema in terms that no format owns, and the types that Kafka Connect and Debezium add to any."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any, NamedTuple

from stream_linreg.formats.text.spelling import UnusableError
from stream_linreg.formats.typed import nodes as n


class Field(NamedTuple):
    name: str | None  # None for a union's branch or a wrapper's value, which goes by its container's name
    shape: "Shape"
    number: int = 0  # this and the rest are Protobuf's
    implicit: bool = False
    oneof: str | None = None


@dataclass(eq=False)
class Shape:
    """A type. It may hold itself."""

    wire: int
    meaning: int = n.NOTHING
    scale: int = 0
    size: int = 0
    fields: list[Field] = field(default_factory=list)  # an array or map has one, for its elements
    symbols: dict[int, str] = field(default_factory=dict)

    @property
    def is_value(self) -> bool:
        """Whether it makes one cell at most, as a timestamp of two parts does."""
        return self.wire < n.RECORD or self.meaning != n.NOTHING

    def options(self) -> list["Shape"]:
        """What a value of this type may turn out to be."""
        return [one.shape for one in self.fields] if self.wire == n.UNION else [self]

    def named(self, name: str) -> list["Shape"]:
        """What its field of that name may be."""
        found = [one.shape for option in self.options() for one in option.fields if one.name == name]
        return [option for shape in found for option in shape.options()]


def holding(wire: int, element: Shape) -> Shape:
    return Shape(wire, fields=[Field(None, element)])


def of_parts(shape: Shape, meaning: int, *names: str) -> Shape:
    """A record whose fields of these names together are one value."""
    fields = [
        one._replace(shape=replace(one.shape, meaning=n.PART, scale=names.index(one.name)))
        if one.name in names
        else one._replace(shape=replace(one.shape, meaning=n.NOTHING))
        for one in shape.fields
    ]
    return replace(shape, meaning=meaning, fields=fields)


# By Connect's name for a type that is written as an integer: its meaning and scale.
CONNECT_TIMES = {
    "org.apache.kafka.connect.data.Date": (n.DATE, 0),
    "org.apache.kafka.connect.data.Time": (n.TIME_OF_DAY, 3),
    "org.apache.kafka.connect.data.Timestamp": (n.INSTANT, 3),
    "io.debezium.time.Date": (n.DATE, 0),
    "io.debezium.time.Time": (n.TIME_OF_DAY, 3),
    "io.debezium.time.MicroTime": (n.TIME_OF_DAY, 6),
    "io.debezium.time.NanoTime": (n.TIME_OF_DAY, 9),
    "io.debezium.time.Timestamp": (n.LOCAL, 3),
    "io.debezium.time.MicroTimestamp": (n.LOCAL, 6),
    "io.debezium.time.NanoTimestamp": (n.LOCAL, 9),
    "io.debezium.time.MicroDuration": (n.DURATION, 6),
}
CONNECT_DECIMAL = "org.apache.kafka.connect.data.Decimal"
VARIABLE_DECIMAL = "io.debezium.data.VariableScaleDecimal"

MOST_SCALE = 20_000  # PostgreSQL's is 16,383
LONGEST_DECIMAL = 1_000  # bytes: 2,400 digits


def decimal_of(unscaled: bytes, scale: int) -> Decimal:
    if len(unscaled) > LONGEST_DECIMAL or abs(scale) > MOST_SCALE:
        raise UnusableError("a decimal has too many digits")
    return Decimal(f"{int.from_bytes(unscaled, signed=True)}e{-scale}")


def scale_in(parameters: Any) -> int | None:
    """A decimal's scale, if it has a usable one."""
    try:
        scale = int(parameters.get("scale", 0) if isinstance(parameters, Mapping) else "")
    except (TypeError, ValueError, OverflowError):
        return None
    return scale if abs(scale) <= MOST_SCALE else None
