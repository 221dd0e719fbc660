"""Arrays, frames and lists of dicts, cut into Blocks."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from numba import types

from stream_linreg.arrays import Block, Bytes, Floats
from stream_linreg.errors import InputError
from stream_linreg.estimators.columns import Column, holds_objects, is_number, read_objects, read_series
from stream_linreg.estimators.events import EventReader
from stream_linreg.estimators.held import entry_point
from stream_linreg.estimators.kernels import gather
from stream_linreg.estimators.values import (
    CONTAINERS,
    NO_TEXT,
    TextStore,
    ValueReader,
    field_names,
    numbered_names,
)

BLOCK_CELLS = 250_000  # so that a block is still in a cache when it is learned
_ROW_CELLS = 4  # what a row costs beside its own cells
_NO_FLAGS = np.empty((0, 0), np.uint8)

Cut = Callable[[int, int, Floats], Block]


class Table(NamedTuple):
    names: tuple[str, ...]  # empty for dicts
    named: bool  # false for an array
    y: Floats
    width: int
    cut: Cut  # the Block of some rows, given their targets

    @property
    def cells(self) -> int:
        return len(self.y) * (self.width + _ROW_CELLS)

    def blocks(self) -> Iterator[Block]:
        """Each is made on a second thread while the caller uses the one before."""
        size, step = len(self.y), BLOCK_CELLS // (self.width + _ROW_CELLS) | 1
        if size <= step:
            if size:
                yield self._block(0, size)
            return
        with ThreadPoolExecutor(1, "convert") as pool:
            block = self._block(0, step)
            for first in range(step, size, step):
                coming = pool.submit(self._block, first, min(first + step, size))
                yield block
                block = coming.result()
            yield block

    def _block(self, first: int, end: int) -> Block:
        return self.cut(first, end, self.y[first:end].copy())


class _Schema(NamedTuple):
    native: Any  # the library's own labels and types, which are quick to compare
    names: tuple[str, ...]
    all_numbers: bool
    nested: bool
    objects: list[Any]  # labels of the columns that may hold anything


class TableReader:
    def __init__(self, values: ValueReader, events: EventReader, excludes: Callable[[str], bool]) -> None:
        self._values, self._events, self._excludes = values, events, excludes
        self._schema = _Schema(None, (), False, False, [])

    def read(self, X: Any, y: Any) -> Table:
        """`y` is None, a value for each row, or the name of a frame's column."""
        frame = None if isinstance(X, np.ndarray | list) else nw.from_native(X, pass_through=True)
        if isinstance(frame, nw.DataFrame):
            if isinstance(y, str):
                if y not in frame.columns:
                    raise InputError(f"X has no column {y!r} to take as the target")
                frame, y = frame.drop(y), frame.get_column(y)
            return self._frame(frame, self._targets(y, len(frame)))
        if isinstance(X, list | tuple) and (not X or isinstance(X[0], Mapping)):
            return self._dicts(
                lambda first, end: X[first:end], len(X[0]) if X else 0, self._targets(y, len(X))
            )
        matrix = _array(X, "X")
        if matrix.ndim != 2:
            raise InputError(
                "X must be an array of shape (rows, features), a list of dicts or an eager frame, "
                f"not a {type(X).__name__}" + (f" of shape {matrix.shape}" if matrix.ndim else "")
            )
        names = numbered_names(matrix.shape[1])
        return Table(
            names, False, self._targets(y, len(matrix)), len(names), partial(self._cut_array, matrix)
        )

    def _targets(self, y: Any, size: int) -> Floats:
        if y is None:
            return np.full(size, np.nan)
        targets = _array(y, "y")
        if targets.shape not in ((size,), (size, 1)):
            raise InputError(f"X has {size:,} rows, so y must have the shape ({size},), not {targets.shape}")
        if targets.dtype.kind in "fiub":
            return targets.reshape(size).astype(np.float64, copy=False)
        return np.array([self._values.target(value) for value in targets.flat], np.float64)

    def _dicts(self, rows: Callable[[int, int], Any], width: int, y: Floats) -> Table:
        return Table((), True, y, width, lambda first, end, y: self._events.many(rows(first, end), y))

    def _cut_array(self, matrix: Any, first: int, end: int, y: Floats) -> Block:
        names, part = numbered_names(matrix.shape[1]), matrix[first:end]
        if self._values.settings.id in names or (part.dtype == object and _has_containers(part.flat)):
            return self._events.many([dict(zip(names, row, strict=True)) for row in part], y)
        if part.dtype.kind in "fiub":
            return _block(names, part, _NO_FLAGS, NO_TEXT, y)
        return self._by_column(
            names, lambda j, text: read_objects(part[:, j], names[j], self._values, text), y
        )

    def _frame(self, frame: nw.DataFrame[Any], y: Floats) -> Table:
        schema, native = self._schema_of(frame), frame.to_native()
        width = len(schema.names)
        nested = schema.nested or any(
            _has_containers(frame.get_column(name).to_list()) for name in schema.objects
        )
        if nested or self._values.settings.id in schema.names:
            return self._dicts(lambda first, end: frame[first:end].rows(named=True), width, y)

        def cut(first: int, end: int, targets: Floats) -> Block:
            part = frame if end - first == len(y) else frame[first:end]
            if schema.all_numbers and nw.dependencies.is_pandas_dataframe(native):
                matrix = part.to_native().to_numpy(np.float64, na_value=np.nan)
            elif schema.all_numbers:
                matrix = part.to_numpy()
            else:
                return self._by_column(schema.names, partial(self._series, part, part.columns), targets)
            return _block(schema.names, matrix, _NO_FLAGS, NO_TEXT, targets)

        return Table(schema.names, True, y, width, cut)

    def _series(self, frame: nw.DataFrame[Any], labels: list[Any], j: int, text: TextStore) -> Column:
        return read_series(frame.get_column(labels[j]), str(labels[j]), self._values, text)

    def _schema_of(self, frame: nw.DataFrame[Any]) -> _Schema:
        native = frame.to_native()
        key = (frame.columns, list(native.dtypes)) if hasattr(native, "dtypes") else native.schema
        if self._schema.native != (type(native), key):
            dtypes = frame.schema
            self._schema = _Schema(
                (type(native), key),
                field_names(dtypes),
                all_numbers=bool(dtypes) and all(map(is_number, dtypes.values())),
                nested=any(dtype.is_nested() for dtype in dtypes.values()),
                objects=[label for label in dtypes if holds_objects(frame.get_column(label))],
            )
        return self._schema

    def _by_column(
        self, names: tuple[str, ...], read: Callable[[int, TextStore], Column], y: Floats
    ) -> Block:
        matrix, is_text = np.full((len(names), len(y)), np.nan), np.zeros((len(names), len(y)), np.uint8)
        text = TextStore()
        for j, name in enumerate(names):
            if not self._excludes(name):
                matrix[j], flags = read(j, text)
                is_text[j] = 0 if flags is None else flags
        return _block(names, matrix.T, is_text.T, text.array(), y)


def _has_containers(values: Iterable[Any]) -> bool:
    return any(issubclass(kind, CONTAINERS) for kind in set(map(type, values)))


def _array(given: Any, name: str) -> Any:
    if isinstance(given, np.ma.MaskedArray):
        return given.astype(np.float64 if given.dtype.kind in "fiub" else object).filled(np.nan)
    try:
        array = np.asarray(given)
    except ValueError as error:
        raise InputError(f"the rows of {name} differ in length: {error}") from None
    # Beside text, NumPy would turn a list's numbers and booleans into text too.
    return np.array(given, object) if array.dtype.kind == "U" and array is not given else array


@cache
def _gather() -> Callable[..., None]:
    matrices = (types.Array(kind, 2, "A", readonly=True) for kind in (types.float64, types.uint8))
    return entry_point(gather, *matrices, types.int64[::1], types.int32[::1], types.float64[::1])


def _block(names: tuple[str, ...], matrix: Any, is_text: Bytes, text: Bytes, y: Floats) -> Block:
    if matrix.dtype != np.float64 or not matrix.flags.aligned:
        matrix = matrix.astype(np.float64)
    starts, keys, values = (
        np.empty(len(y) + 1, np.int64),
        np.empty(matrix.size, np.int32),
        np.empty(matrix.size),
    )
    _gather()(matrix, is_text, starts, keys, values)
    return Block(names, starts, keys, values, text, y)
