"""Large arrays that never change again, named so that checkpoints write them once."""

from typing import Any

import xxhash
from numpy.typing import NDArray


def part_name(kind: str, arrays: dict[str, NDArray[Any]]) -> str:
    """By content, since a model restored to an earlier time goes on with another history."""
    digest = xxhash.xxh3_128()
    for array in arrays.values():
        digest.update(array.data)
    return f"{kind}-{digest.hexdigest()}"
