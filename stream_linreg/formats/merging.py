"""Puts the events of records that were decoded apart back in their records' order."""

from collections.abc import Sequence

import numpy as np

from stream_linreg.arrays import Block, Bytes, Flags, Ints, Texts
from stream_linreg.formats.blocks import padded, rejected, select, shared, some_texts
from stream_linreg.formats.protocol import CORRECTION, Decoded


def owners(decoded: Decoded) -> Ints:
    """The record of each event."""
    return np.arange(len(decoded.block)) if decoded.records is None else decoded.records


def within(decoded: Decoded, records: Ints) -> Decoded:
    """What was decoded from some records of a larger set, by their numbers in that set."""
    return decoded._replace(records=records[owners(decoded)])


def refused(reasons: dict[int, str]) -> Decoded:
    """A rejected event for each of these records."""
    return Decoded(rejected(list(reasons.values())), np.array(list(reasons), np.int64))


def thinned(decoded: Decoded, keep: Flags) -> Decoded:
    if keep.all():
        return decoded
    changes = None if decoded.changes is None else decoded.changes[keep]
    return Decoded(select(decoded.block, keep), owners(decoded)[keep], changes)


def without_corrected_ids(ids: Texts, changes: Bytes | None) -> Texts:
    """With its id, a corrected target would be dropped as a second label. Without, it is learned."""
    return ids if changes is None else ids._replace(starts=np.where(changes == CORRECTION, -1, ids.starts))


def with_originals(decoded: Decoded, records: Texts) -> Decoded:
    """Of a record's several rejects only the first has its bytes, so that they are written once."""
    if decoded.records is None:
        decoded.block.originals = records
        return decoded
    originals = decoded.block.originals = some_texts(records, decoded.records)
    failed = np.array(sorted(decoded.block.rejects), np.int64)
    originals.starts[failed[1:][np.diff(decoded.records[failed]) == 0]] = -1
    return decoded


def merged(parts: Sequence[Decoded]) -> Decoded:
    """Events of one record keep their order. The result has no originals."""
    parts = [part for part in parts if len(part.block)] or [Decoded(rejected([]), np.empty(0, np.int64))]
    if len(parts) == 1:
        return parts[0]
    records = np.concatenate([owners(part) for part in parts])
    order = np.argsort(records, kind="stable")
    changes = [np.zeros(len(p.block), np.uint8) if p.changes is None else p.changes for p in parts]
    has_changes = any(part.changes is not None for part in parts)
    block = _merged_block([part.block for part in parts], order)
    return Decoded(block, records[order], np.concatenate(changes)[order] if has_changes else None)


def _merged_block(blocks: list[Block], order: Ints) -> Block:
    key_of = {name: key for key, name in enumerate(dict.fromkeys(n for b in blocks for n in b.names))}
    place = np.argsort(order)
    keys, values, id_spans, numeric_ids = [], [], [], []
    rejects: dict[int, str] = {}
    with_units = []
    first = offset = 0
    for block in blocks:  # a block's ids lie in its text
        is_text = block.keys < 0
        own_keys = np.array([key_of[name] for name in block.names], np.int32)
        own_keys = own_keys[np.maximum(block.keys, ~block.keys)]
        keys.append(np.where(is_text, ~own_keys, own_keys))
        values.append(block.values.view(np.int64) + is_text * (offset << 32))
        spans = np.array(block.ids[1:]) if block.ids else np.full((2, len(block)), -1)
        id_spans.append(spans + offset * (spans[0] >= 0))
        numeric_ids.append(
            np.zeros(len(block), np.bool_) if block.id_is_number is None else block.id_is_number
        )
        rejects |= {int(place[first + event]): reason for event, reason in block.rejects.items()}
        with_units += [(int(place[first + event]), n, v, t) for event, n, v, t in block.with_units]
        first, offset = first + len(block), offset + len(block.text)

    counts = np.concatenate([np.diff(block.starts) for block in blocks])
    starts = np.append(0, np.cumsum(counts[order]))
    cells = np.arange(starts[-1]) + np.repeat(
        (np.cumsum(counts) - counts)[order] - starts[:-1], counts[order]
    )
    text = np.concatenate([*(block.text for block in blocks), padded()])
    has_ids = any(block.ids for block in blocks)
    return Block(
        shared(tuple(key_of)),
        starts,
        np.concatenate(keys)[cells],
        np.concatenate(values)[cells].view(np.float64),
        text,
        np.concatenate([block.y for block in blocks])[order],
        rejects,
        Texts(text, *(row[order] for row in np.concatenate(id_spans, axis=1))) if has_ids else None,
        np.concatenate(numeric_ids)[order] if has_ids else None,
        target_seen=any(block.target_seen for block in blocks),
        bound=max(block.bound for block in blocks),
        with_units=sorted(with_units),
    )
