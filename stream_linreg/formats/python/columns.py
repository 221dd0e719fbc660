"""One column of a frame or an array as cells. Numbers are copied in bulk; each text is read once."""

from collections.abc import Iterable
from typing import Any

import narwhals as nw
import numpy as np

from stream_linreg.arrays import Bytes, Floats, Ints
from stream_linreg.formats.categories import EXACT_INTEGERS
from stream_linreg.formats.python.values import TextStore, ValueReader

# Each row's number, NaN, or the bits that place its text; and which are text, if any can be.
Column = tuple[Floats, Bytes | None]

_WIDE = (nw.Int64, nw.UInt64)


def is_number(dtype: Any) -> bool:
    """Whether its library turns the type into floats exactly as `float` does."""
    return bool(dtype.is_float() or dtype.is_integer() or dtype == nw.Boolean)


def has_long_integers(values: Any) -> bool:
    return bool(((values >= EXACT_INTEGERS) | (values <= -EXACT_INTEGERS)).any())


def holds_objects(series: nw.Series[Any]) -> bool:
    """narwhals takes pandas' objects for text if the first few are."""
    native = series.to_native()
    if nw.dependencies.is_pandas_series(native):
        return bool(native.dtype == np.dtype(object) or series.dtype == nw.Unknown)
    return series.dtype in (nw.Object, nw.Unknown)


def read_objects(objects: Iterable[Any], name: str, reader: ValueReader, text: TextStore) -> Column:
    objects = list(objects)
    cells = [reader.read(value, name) for value in objects]
    for event, (cell, value) in enumerate(zip(cells, objects, strict=True)):
        if isinstance(cell, float):
            text.note_unit(event, name, cell, value)
    is_text = np.array([isinstance(cell, bytes) for cell in cells], np.bool_)
    values = np.array([text.add(cell) if isinstance(cell, bytes) else cell for cell in cells], np.float64)
    return values, is_text.view(np.uint8)


def read_series(series: nw.Series[Any], name: str, reader: ValueReader, text: TextStore) -> Column:
    if holds_objects(series):
        return read_objects(series.to_list(), name, reader, text)
    dtype = series.dtype
    if is_number(dtype):
        # Arrow refuses a cast that would round.
        values = np.asarray((series if dtype in _WIDE else series.cast(nw.Float64)).to_numpy(), np.float64)
        if not (dtype.is_integer() and reader.categories.as_written(name) and has_long_integers(values)):
            return values, None
    if dtype == nw.Duration:
        return series.to_numpy() / np.timedelta64(1, "s"), None

    native = series.to_native()
    if nw.dependencies.is_pandas_series(native) and hasattr(native, "cat"):  # its levels may be of any type
        return _decoded(native.cat.codes.to_numpy(np.int64) + 1, native.cat.categories, name, reader, text)

    present = ~np.asarray(series.is_null().to_numpy(), np.bool_)
    series = series.drop_nulls()
    codes = np.zeros(len(present), np.int64)
    if dtype.is_temporal() and name not in reader.categories:
        distinct = series.head(1).to_list()  # a date is no feature, whichever it is
        codes[present] = 1
    elif dtype in (nw.Datetime, nw.Date) and len(series):
        distinct, codes[present] = _iso_times(series)
    elif dtype in (nw.String, nw.Categorical, nw.Enum) and len(series):
        series = series.cast(nw.String)
        distinct = series.unique().to_list()
        numbered = series.replace_strict(distinct, list(range(1, len(distinct) + 1)), return_dtype=nw.Int64)
        codes[present] = numbered.to_numpy()
    else:
        distinct = series.to_list()
        codes[present] = np.arange(1, len(distinct) + 1)
    return _decoded(codes, distinct, name, reader, text)


def _iso_times(series: nw.Series[Any]) -> tuple[list[Any], Ints]:
    """Each distinct time, and each row's code."""
    micros = series.cast(nw.Datetime("us")) if series.dtype == nw.Date else series
    _, firsts, which = np.unique(micros.dt.timestamp("us").to_numpy(), return_index=True, return_inverse=True)
    return series[firsts].to_list(), which + 1


def _decoded(codes: Ints, distinct: Iterable[Any], name: str, reader: ValueReader, text: TextStore) -> Column:
    """The column whose rows are `distinct[code - 1]`, or null for the code 0."""
    known = len(text.with_units)
    values, is_text = read_objects([None, *distinct], name, reader, text)
    if with_units := {code: rest for code, *rest in text.with_units[known:]}:
        events = np.flatnonzero(np.isin(codes, list(with_units))).tolist()
        text.with_units[known:] = [(event, *with_units[codes[event]]) for event in events]  # type: ignore[misc]
    assert is_text is not None
    return values[codes], is_text[codes]
