"""Blocks made straight from Python values, for tests of what follows the decoder."""

import numpy as np

from stream_linreg.arrays import PADDING, Block, Texts


def _texts(strings):
    lengths = np.array([len(s or b"") for s in strings], np.int64)
    ends = np.cumsum(lengths)
    starts = np.where([s is None for s in strings], -1, ends - lengths)
    return Texts(
        np.frombuffer(bytearray(b"".join(s or b"" for s in strings) + bytes(PADDING)), np.uint8), starts, ends
    )


def block_of(events):
    """From flat dicts, with the target in `y` and any id in `id`."""
    names, starts, keys, values, text = {}, [0], [], [], bytearray()
    for event in events:
        for name, value in event.items():
            if name in ("y", "id") or value is None or value != value:
                continue
            key = names.setdefault(name, len(names))
            if isinstance(value, str):
                keys.append(~key)
                values.append(np.int64(len(text) << 32 | len(value.encode())).view(np.float64))
                text += value.encode()
            else:
                keys.append(key)
                values.append(value)
        starts.append(len(keys))
    ids = [str(event["id"]).encode() if "id" in event else None for event in events]
    return Block(
        tuple(names),
        np.array(starts, np.int64),
        np.array(keys, np.int32),
        np.array(values, np.float64),
        np.frombuffer(text + bytes(PADDING), np.uint8),
        np.array([event.get("y") for event in events], np.float64),
        ids=_texts(ids) if any(ids) else None,
    )


def dense_block(x, y):
    """From a matrix whose columns are x0, x1, …; NaN is missing."""
    present = ~np.isnan(x)
    starts = np.concatenate([[0], np.cumsum(present.sum(axis=1))]).astype(np.int64)
    keys = np.nonzero(present)[1].astype(np.int32)
    names = tuple(f"x{j}" for j in range(x.shape[1]))
    return Block(names, starts, keys, x[present], np.zeros(PADDING, np.uint8), np.array(y, np.float64))
