"""Arrays of records in a checkpoint: their bytes, with each field's name, type and place.

So a large table is saved without a copy, and its fields are still restored by name.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_linreg.jit.vector import Records


def layout_of(kind: np.dtype[Any]) -> dict[str, Any]:
    fields = {
        name: [each.base.str, list(each.shape), offset]
        for name, (each, offset, *_) in (kind.fields or {}).items()
    }
    return {"bytes": kind.itemsize, "fields": fields}


def as_bytes(records: Records) -> NDArray[np.uint8]:
    return records.reshape(-1).view(np.uint8)


def fill(records: Records, content: NDArray[np.uint8], layout: dict[str, Any]) -> None:
    if layout == layout_of(records.dtype):
        as_bytes(records)[:] = content
        return
    formats = [(base, tuple(shape)) for base, shape, _ in layout["fields"].values()]
    offsets = [offset for _, _, offset in layout["fields"].values()]
    kind = np.dtype(
        {"names": list(layout["fields"]), "formats": formats, "offsets": offsets, "itemsize": layout["bytes"]}
    )
    for name in records.dtype.names or ():
        records[name] = content.view(kind).reshape(records.shape)[name]


def resized(records: Records, used: int, size: int, axis: int = 0) -> Records:
    """Zeros of another size along an axis, but for the first `used`."""
    shape, kept = list(records.shape), (*[slice(None)] * axis, slice(used))
    shape[axis], whole = size, f"V{records.dtype.itemsize}"  # as bytes, not field by field
    other = np.zeros(shape, records.dtype)
    other.view(whole)[kept] = records.view(whole)[kept]
    return other
