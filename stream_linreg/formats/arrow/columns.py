"""Arrow's arrays as NumPy's. Their buffers are read directly: pyarrow's own conversions import pandas."""

from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from stream_linreg import limits
from stream_linreg.arrays import Bytes, Flags, Ints
from stream_linreg.errors import InputError

_DAY_MILLISECONDS = 86_400_000


def _buffer(array: Any, dtype: Any, extra: int = 0) -> Any:
    return np.frombuffer(
        array.buffers()[1], dtype, len(array) + extra, array.offset * np.dtype(dtype).itemsize
    )


def _bits_at(array: Any, which: int) -> Flags:
    bits = np.unpackbits(
        np.frombuffer(array.buffers()[which], np.uint8)[array.offset // 8 :],
        count=array.offset % 8 + len(array),
        bitorder="little",
    )
    return bits[array.offset % 8 :].view(np.bool_)


def of_numpy(values: Any) -> Any:
    kind = pa.float64() if values.dtype == np.float64 else pa.int64()
    return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(np.ascontiguousarray(values))])


def plain(array: Any) -> Any:
    """Without the encodings that a Shape does not show."""
    while True:
        if isinstance(array, pa.ExtensionArray):
            array = array.storage
        elif types.is_dictionary(array.type):
            values = array.dictionary
            array = (values.cast(pa.large_string()) if values.type == pa.string_view() else values).take(
                array.indices
            )
        elif types.is_run_end_encoded(array.type):
            import pyarrow.compute

            array = pyarrow.compute.run_end_decode(array)
        else:
            return array


def present(array: Any) -> Flags | None:
    """None if no value is null."""
    return _bits_at(array, 0) if array.null_count and array.buffers()[0] else None


def numbers(array: Any) -> Ints:
    """Each value as a 64-bit integer, or as the bits of a float. A null's are unspecified."""
    kind = array.type
    if types.is_decimal(kind):  # by way of text, since Arrow's direct cast does not round as `float` does
        array, kind = array.cast(pa.string()).cast(pa.float64()), pa.float64()
    if types.is_boolean(kind):
        return _bits_at(array, 1).astype(np.int64)
    letter = "f" if types.is_floating(kind) else "u" if types.is_unsigned_integer(kind) else "i"
    values = _buffer(array, f"{letter}{kind.bit_width // 8}")
    values = values // _DAY_MILLISECONDS if types.is_date64(kind) else values
    with np.errstate(invalid="ignore"):
        bits: Ints = values.astype(np.float64 if letter == "f" else np.int64, copy=False).view(np.int64)
    return bits


def spans(array: Any) -> tuple[Bytes, Ints]:
    """The bytes of some strings, and the place of each in them."""
    if array.type not in (pa.string(), pa.binary(), pa.large_string(), pa.large_binary()):
        array = (array.cast(pa.string()) if types.is_decimal(array.type) else array).cast(pa.large_binary())
    offsets = _buffer(array, np.int32 if array.type in (pa.string(), pa.binary()) else np.int64, 1).astype(
        np.int64
    )
    data = np.frombuffer(array.buffers()[2] or b"", np.uint8)[offsets[0] : offsets[-1]]
    return data, (offsets[:-1] - offsets[0]) << 32 | np.diff(offsets)


def elements(array: Any) -> tuple[Any, Ints, Ints]:
    """Of lists or maps with no null: all their elements, the list of each, and its index in that."""
    if types.is_map(array.type):
        array = array.cast(pa.list_(pa.struct([array.type.key_field, array.type.item_field])))
    if types.is_fixed_size_list(array.type):
        sizes = np.full(len(array), array.type.list_size)
    else:
        sizes = numbers(array.value_lengths())
    lists = np.repeat(np.arange(len(array)), sizes)
    return array.flatten(), lists, np.arange(len(lists)) - (np.cumsum(sizes) - sizes)[lists]


def dense_vectors(array: Any) -> list[Any]:
    """The `type` and `values` of Spark's vectors, none of them null, with each in its dense form."""
    fields = dict(zip((one.name for one in array.type), array.flatten(), strict=True))
    is_sparse = numbers(fields["type"]) == 0
    values, rows, places = elements(fields["values"].take(of_numpy(np.arange(len(array)))).fill_null([]))
    sizes = np.where(is_sparse, numbers(fields["size"]), np.bincount(rows, minlength=len(array)))
    indices = fields["indices"].take(of_numpy(np.flatnonzero(is_sparse))).flatten()
    fits = (
        len(indices) == np.count_nonzero(is_sparse[rows])
        and 0 <= sizes.min() <= sizes.max() <= limits.MAX_FIELDS
    )
    if fits and len(indices):
        places[is_sparse[rows]] = numbers(indices)
    if not (fits and ((places >= 0) & (places < sizes[rows])).all()):
        raise InputError(
            f"a sparse vector needs a size up to {limits.MAX_FIELDS}, and an index below it for each value"
        )
    offsets, dense = np.append(0, np.cumsum(sizes)), np.zeros(sizes.sum())
    if len(values):
        dense[offsets[rows] + places] = numbers(values.cast(pa.float64())).view(np.float64)
    return [
        of_numpy(np.ones(len(array), np.int64)),
        pa.LargeListArray.from_arrays(of_numpy(offsets), of_numpy(dense)),
    ]
