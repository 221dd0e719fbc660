"""A key's name is its fields as written. Several are joined by commas, with \\ before a comma within one."""

import math
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_linreg import limits
from stream_linreg.arrays import Bytes, Ints, Texts, written
from stream_linreg.features.hashing import hash_text
from stream_linreg.features.identity import span_at
from stream_linreg.features.tables import Cells
from stream_linreg.formats.output.digits import MAX_FLOAT_BYTES, put_float, put_integer
from stream_linreg.jit import Kernel, inline, subroutine
from stream_linreg.jit.words import Word, i64, u64

MISSING, TOO_LONG = -1, -2  # as a name's start
OF_RECORD = -2  # as a part's cell: it is the Kafka record's key
COMMA, BACKSLASH, MINUS = b",\\-"


def key_name(key: Any) -> str:
    """Of a key given as a value, or as a tuple of its fields' values."""
    parts = [
        str(part) if isinstance(part, str | int | np.integer) else written(float(part))
        for part in (key if isinstance(key, tuple) else [key])
    ]
    return parts[0] if len(parts) == 1 else ",".join(re.sub(r"([,\\])", r"\\\1", part) for part in parts)


@subroutine
def _put_number(out: Bytes, at: int, number: float) -> int:
    if number != math.floor(number) or abs(number) >= 1e16:
        return put_float(out, at, i64(np.float64(number).view(np.int64)))
    out[at] = MINUS
    return put_integer(out, at + (number < 0), int(abs(number)))


@inline
def _put_text(out: Bytes, at: int, text: Bytes, start: int, size: int, escapes: bool) -> int:
    for place in range(u64(start), u64(start + min(size, limits.MAX_KEY_NAME_BYTES + 1))):
        out[u64(at)] = BACKSLASH
        at += escapes and (text[place] == COMMA or text[place] == BACKSLASH)
        out[u64(at)] = text[place]
        at += 1
    return at


def _name_keys(
    cells: Cells, found: Ints, of_records: Texts, out: Texts, hashes: NDArray[np.uint64], i: int
) -> int:
    """Name the keys from event `i` on, and give the first for which `out` has no room."""
    at = out.ends[i - 1] if i else 0
    while i < len(hashes):
        start, is_whole = at, True
        for part in range(len(found)):
            if at + 2 * limits.MAX_KEY_NAME_BYTES + 2 * MAX_FLOAT_BYTES + 64 > len(out.data):
                return i
            out.data[u64(at)] = COMMA
            at, c = at + (part > 0), found[part, i]
            if c >= 0 and cells.keys[c] >= 0:
                at = _put_number(out.data, at, cells.values[c])
            elif c >= 0:
                first, size = span_at(cells.values, c)
                at = _put_text(out.data, at, cells.text, first, size, len(found) > 1)
            elif c == OF_RECORD and of_records.starts[i] >= 0:
                first = of_records.starts[i]
                at = _put_text(
                    out.data, at, of_records.data, first, of_records.ends[i] - first, len(found) > 1
                )
            else:
                is_whole = False
        hashes[i] = hash_text(out.data, start, at, u64(0), False)[0]
        out.starts[i] = (
            MISSING if not is_whole else TOO_LONG if at - start > limits.MAX_KEY_NAME_BYTES else start
        )
        at = out.ends[i] = at if out.starts[i] >= 0 else start
        i += 1
    return i


def _hash_name(name: Bytes, size: int) -> Word:
    return hash_text(name, 0, size, u64(0), False)[0]


name_keys = Kernel(_name_keys, callee_folders=("features", "formats/output"))
hash_name = Kernel(_hash_name, callee_folders=("features",))
