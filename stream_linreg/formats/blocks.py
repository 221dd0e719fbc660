"""Helpers for making and thinning Blocks."""

import struct
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from stream_linreg.arrays import PADDING, Block, Bytes, Flags, Ints, Texts


def padded(*parts: bytes | bytearray) -> Bytes:
    """The parts in one buffer that kernels can read."""
    return np.frombuffer(bytearray().join([*parts, bytes(PADDING)]), np.uint8)


def as_texts(parts: Sequence[bytes]) -> Texts:
    sizes = np.fromiter(map(len, parts), np.int64, len(parts))
    ends = np.cumsum(sizes)
    return Texts(padded(*parts), ends - sizes, ends)


def as_bytes(texts: Texts) -> list[bytes]:
    """Empty where there is none."""
    data, spans = texts.data.data, zip(texts.starts.tolist(), texts.ends.tolist(), strict=True)
    return [bytes(data[start:end]) if start >= 0 else b"" for start, end in spans]


def some_texts(texts: Texts, which: Flags | Ints) -> Texts:
    return Texts(texts.data, texts.starts[which], texts.ends[which])


@lru_cache(maxsize=4)
def shared(names: tuple[str, ...]) -> tuple[str, ...]:
    """One object for equal tuples, so that the blocks of several threads hit the same cached lookups."""
    return names


def rejected(reasons: Sequence[str]) -> Block:
    """A Block of events that were rejected unread."""
    size = len(reasons)
    cells = np.zeros(size + 1, np.int64), np.empty(0, np.int32), np.empty(0), padded()
    return Block((), *cells, np.full(size, np.nan), dict(enumerate(reasons)), target_seen=False, bound=0.0)


def text_cell(offset: int, size: int) -> float:
    """The entry of `Block.values` for text at this place in `Block.text`."""
    return float(struct.unpack("<d", struct.pack("<II", size, offset))[0])


def select(block: Block, keep: Flags) -> Block:
    """The block with only some of its events."""
    counts = np.diff(block.starts)
    cells = np.repeat(keep, counts) if counts[~keep].any() else slice(None)
    numbers = np.cumsum(keep) - 1
    ids, originals = (texts and some_texts(texts, keep) for texts in (block.ids, block.originals))
    return replace(
        block,
        starts=np.concatenate(([0], np.cumsum(counts[keep]))),
        keys=block.keys[cells],
        values=block.values[cells],
        y=block.y[keep],
        rejects={int(numbers[i]): reason for i, reason in block.rejects.items() if keep[i]},
        ids=ids,
        id_is_number=None if block.id_is_number is None else block.id_is_number[keep],
        originals=originals,
        with_units=[(int(numbers[i]), *rest) for i, *rest in block.with_units if keep[i]],  # type: ignore[misc]
    )
