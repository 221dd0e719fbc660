"""Arrow's types as Shapes."""

from typing import Any

import pyarrow as pa
from pyarrow import types

from stream_linreg.errors import InputError
from stream_linreg.formats.text.vectors import SPARSE_KEYS
from stream_linreg.formats.typed import nodes as n
from stream_linreg.formats.typed.shapes import Field, Shape, holding

_SCALES = {"s": 0, "ms": 3, "us": 6, "ns": 9}
_TEXTS = (pa.string(), pa.large_string(), pa.string_view())
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType)
_INDEX = "__index_level_"  # pandas' name for an index that has none


def is_vector(kind: Any) -> bool:
    """Spark's, which may be sparse in one row and dense in the next."""
    return bool(types.is_struct(kind)) and {one.name for one in kind} == {"type", *SPARSE_KEYS}


def record_shape(fields: Any, depth: int = 0) -> Shape:
    shapes = (Shape(n.NULL) if one.name.startswith(_INDEX) else _shape(one.type, depth + 1) for one in fields)
    return Shape(n.RECORD, fields=[Field(one.name, shape) for one, shape in zip(fields, shapes, strict=True)])


def _shape(kind: Any, depth: int) -> Shape:
    if depth > n.MAX_DEPTH:
        raise InputError(f"a column is nested deeper than {n.MAX_DEPTH} levels")
    if isinstance(kind, pa.BaseExtensionType):
        return (
            Shape(n.BYTES, n.UUID)
            if kind.extension_name == "arrow.uuid"
            else _shape(kind.storage_type, depth)
        )
    if types.is_dictionary(kind) or types.is_run_end_encoded(kind):
        return _shape(kind.value_type, depth)
    if is_vector(kind):
        return record_shape([kind.field("type"), kind.field("values")], depth)
    if types.is_struct(kind):
        return record_shape(list(kind), depth)
    if types.is_map(kind):
        return holding(n.MAP, _shape(kind.item_type, depth + 1))
    if isinstance(kind, _LISTS):
        return holding(n.ARRAY, _shape(kind.value_type, depth + 1))
    if types.is_union(kind):
        return Shape(n.UNION, fields=[Field(None, _shape(one.type, depth + 1)) for one in kind])
    if types.is_floating(kind) or (types.is_decimal(kind) and kind.scale > 0):
        return Shape(n.DOUBLE, n.REAL)
    if types.is_integer(kind) or types.is_boolean(kind):
        return Shape(n.FIXED64, n.UNSIGNED if kind == pa.uint64() else n.INTEGER)
    if types.is_date(kind):
        return Shape(n.FIXED64, n.DATE)
    if types.is_timestamp(kind):
        return Shape(n.FIXED64, n.INSTANT if kind.tz else n.LOCAL, _SCALES[kind.unit])
    if types.is_time(kind) or types.is_duration(kind):
        return Shape(n.FIXED64, n.TIME_OF_DAY if types.is_time(kind) else n.DURATION, _SCALES[kind.unit])
    if kind in _TEXTS or types.is_decimal(kind):  # as text, a long integer stays exact
        return Shape(n.BYTES, n.TEXT)
    if types.is_null(kind) or types.is_interval(kind):
        return Shape(n.NULL)
    return Shape(n.BYTES, n.BINARY)
