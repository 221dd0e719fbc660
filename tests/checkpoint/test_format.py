import io
import os
import random
import struct
import time
import warnings

import numpy as np
import pytest
import xxhash

from stream_linreg.checkpoint import format
from stream_linreg.checkpoint.format import MANIFEST, DamagedError, VersionError, decode, encode
from tests.support.checkpoints import comparable, made_up

SPLINTERS = [
    b"[",
    b"{",
    b'"',
    b"'",
    b"(",
    b"-",
    b"9" * 12,
    b"null",
    b"|O",
    b"../",
    b"\0",
    b"\xff",
    b"[" * 2000,
]


def reader(blobs):
    def read(name):
        if name not in blobs:
            raise DamagedError(f"{name} is missing")
        return blobs[name]

    return read


def sealed(body):
    return body + xxhash.xxh3_128_digest(body)


def forged(blobs, name, body):
    """The blobs with one replaced, and every checksum made to agree."""
    if name == MANIFEST:
        return blobs | {name: sealed(body)}
    new_name = name[:-32] + xxhash.xxh3_128_hexdigest(body)
    manifest = blobs[MANIFEST][:-16].replace(name.encode(), new_name.encode())
    return blobs | {new_name: sealed(body), MANIFEST: sealed(manifest)}


def mangled(rng, blob):
    at = rng.randrange(len(blob))
    splinter = rng.choice([*SPLINTERS, rng.randbytes(1), bytes([blob[at] ^ 1 << rng.randrange(8)])])
    ends = [at, at + len(splinter), at + len(splinter), at + rng.randrange(30), len(blob)]
    return blob[:at] + rng.choice([splinter, splinter, b""]) + blob[rng.choice(ends) :]


def fuzz_once(rng, blobs):
    name = rng.choice(sorted(blobs))
    if (damaged := mangled(rng, blobs[name])) != blobs[name]:
        with pytest.raises(DamagedError):
            decode(reader(blobs | {name: damaged}))
    with warnings.catch_warnings(action="ignore"):
        try:
            state = decode(reader(forged(blobs, name, mangled(rng, blobs[name][:-16])))).state
        except (DamagedError, VersionError):
            return
    assert not any(
        a.dtype.hasobject for arrays in (state.arrays, *state.parts.values()) for a in arrays.values()
    )


def test_round_trip_is_exact_and_arrays_are_writable():
    back = decode(reader(encode(made_up(3)).blobs))
    assert comparable(back) == comparable(made_up(3))
    assert all(array.flags.writeable and array.flags.aligned for array in back.state.arrays.values())


def test_stored_parts_are_not_encoded_again():
    first = encode(made_up(1))
    second = encode(made_up(2), first.parts)
    assert sum(name.startswith("part") for name in second.blobs) == 1
    assert comparable(decode(reader(first.blobs | second.blobs))) == comparable(made_up(2))


def test_a_whole_blob_under_another_name_is_damage():
    blobs, parts = encode(made_up(1))
    with pytest.raises(DamagedError, match="something else"):
        decode(reader(blobs | {parts["rows/1"]: blobs[parts["rows/2"]]}))


def test_a_later_format_is_refused_as_such(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(format, "VERSION", 99)
        blobs = encode(made_up(1)).blobs
    with pytest.raises(VersionError, match="format 99"):
        decode(reader(blobs))


def test_pickles_are_not_loaded():
    blobs, parts = encode(made_up(1))
    blob, pickled = blobs[parts["rows/1"]], io.BytesIO()
    np.save(pickled, np.array([{}]), allow_pickle=True)
    header = blob[: 20 + struct.unpack_from("<Q", blob, 12)[0]]
    with pytest.raises(DamagedError, match="allow_pickle"):
        decode(reader(forged(blobs, parts["rows/1"], header + pickled.getvalue())))


def test_mangled_bytes_are_refused_cleanly():
    rng, blobs = random.Random(0), encode(made_up(1)).blobs
    for _ in range(1000):
        fuzz_once(rng, blobs)


@pytest.mark.soak
def test_mangled_bytes_at_length():
    rng, blobs = random.Random(1), encode(made_up(1)).blobs
    deadline = time.monotonic() + float(os.environ.get("FUZZ_SECONDS", 600))
    while time.monotonic() < deadline:
        fuzz_once(rng, blobs)
