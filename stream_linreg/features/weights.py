"""Each event's weight, from --weight or from the library's `sample_weight`."""

from typing import Any

import numpy as np

from stream_linreg import limits
from stream_linreg.arrays import NO_FLOATS, Block, Floats, written
from stream_linreg.errors import InputError
from stream_linreg.features.identity import value_at
from stream_linreg.features.names import Names
from stream_linreg.features.tables import Cells
from stream_linreg.formats.text.spelling import shown
from stream_linreg.jit import kernel
from stream_linreg.jit.words import u64

_TEXT = -np.inf


@kernel
def _gather(cells: Cells, key: int, weights: Floats) -> None:
    for i in range(u64(len(weights))):
        for c in range(u64(cells.starts[i]), u64(cells.starts[i + u64(1)])):
            if cells.keys[c] == key or cells.keys[c] == ~key:
                weights[i] = cells.values[c] if cells.keys[c] >= 0 else _TEXT


def _complaint(value: str | float) -> str:
    return f"the weight {shown(written(value))} is not a number from 0 to {limits.MAX_WEIGHT:g}"


def read_sample_weight(given: Any, size: int) -> Floats:
    """A copy with a weight for each row. One number serves for all."""
    try:
        weights = np.array(given, np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"sample_weight must hold numbers: {error}") from None
    weights = weights if weights.ndim else np.full(size, weights)
    if weights.shape != (size,):
        raise InputError(f"sample_weight must have the shape ({size},), not {weights.shape}")
    if not (usable := (weights >= 0) & (weights <= limits.MAX_WEIGHT)).all():
        raise InputError(f"row {usable.argmin()}: {_complaint(float(weights[usable.argmin()]))}")
    return weights


def read_weights(
    block: Block, names: Names, field: str | None, missing: Floats
) -> tuple[Floats, dict[int, str]]:
    """NaN where an event has none, or empty if none has; and the reason for each that cannot be used."""
    if block.weights is not None:
        return block.weights, {}
    if not field or not (keys := [key for key, name in enumerate(names.of(block)) if name == field]):
        return NO_FLOATS, {}
    weights, cells = np.full(len(block), np.nan), names.cells(block)
    for key in keys:
        _gather(cells, key, weights)
    if len(missing):
        weights[np.isin(weights, missing)] = np.nan
    reasons = {}
    for i in np.flatnonzero((weights < 0) | (weights > limits.MAX_WEIGHT)).tolist():
        own = [c for c in range(*block.starts[i : i + 2]) if max(block.keys[c], ~block.keys[c]) in keys]
        reasons[i] = _complaint(value_at(cells, own[-1]))
    return weights, reasons
