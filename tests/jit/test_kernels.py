import importlib.util
import subprocess
import sys

import numpy as np
import pytest

from stream_linreg.jit import compiler, kernel
from stream_linreg.jit.vector import LANES
from stream_linreg.jit.wide import bytes_below, choose, leading_zeros_of, load_words, store_words
from tests.support.cli import cli, events

SOURCE = """
from stream_linreg.jit import inline, kernel

@inline
def step(x):
    return x + {}

@kernel
def add_up(values):
    total = 0.0
    for i in range(len(values)):
        total += step(values[i])
    return total
"""


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def compilations(monkeypatch):
    names, real = [], compiler.compile_kernel
    monkeypatch.setattr(
        compiler, "compile_kernel", lambda f, *rest: names.append(f.__name__) or real(f, *rest)
    )
    return names


def add_up(folder):
    """As a new process would find it."""
    (folder / "sums.py").write_text(SOURCE.format(1))
    spec = importlib.util.spec_from_file_location("sums", folder / "sums.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.add_up


def test_each_kind_of_argument_gets_its_own_code(tmp_path, cache, compilations):
    values = np.arange(6.0)
    arrays = values, values.astype(np.int32), values[::2], np.broadcast_to(2.0, 3)
    for function in (add_up(tmp_path), add_up(tmp_path)):
        assert [function(array) for array in arrays] == [21, 21, 9, 9]
    assert len(compilations) == len(arrays)


@pytest.mark.parametrize("damage", [lambda saved: b"", lambda saved: saved[:-9], lambda saved: saved[::-1]])
def test_a_damaged_cache_is_compiled_again(tmp_path, cache, compilations, damage):
    add_up(tmp_path)(np.ones(2))
    [path] = cache.glob("*/*")
    path.write_bytes(damage(path.read_bytes()))
    assert [add_up(tmp_path)(np.ones(2)) for _ in range(2)] == [4, 4]
    assert len(compilations) == 2


def test_an_edit_to_a_part_is_noticed(tmp_path, cache):
    for step in (1, 2):
        (tmp_path / "sums.py").write_text(SOURCE.format(step))
        program = [sys.executable, "-Bc", "import numpy, sums; print(sums.add_up(numpy.zeros(1)))"]
        assert float(subprocess.check_output(program, cwd=tmp_path)) == step


def test_a_warm_start_does_without_the_compiler():
    for _ in range(2):
        done = cli("run", input=events(100), env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "numpy" in imported and "numba" not in imported


def test_words_agree_with_python_integers(cache):
    @kernel
    def mix(left, right, out):
        a, b = load_words(left, 0), load_words(right, 0)
        store_words(out, 0, (a << b) ^ (a >> b) + a * 3)
        store_words(out, LANES, choose(b, leading_zeros_of(a), 99))
        store_words(out, 2 * LANES, bytes_below(a, 10))

    left = [0, 1, 2**63, 2**64 - 1, 0x0102FF0A09, 77, 2**40, 5]
    right = [1, 0, 63, 64, 8, 65, 2**64 - 8, 3]
    out = np.empty(3 * LANES, np.uint64)
    mix(np.array(left, np.uint64), np.array(right, np.uint64), out)
    assert out.reshape(3, LANES).T.tolist() == [
        [
            ((a << min(b, 64)) ^ (a >> b) + a * 3) % 2**64,
            64 - a.bit_length() if b else 99,
            int.from_bytes(bytes(255 * (byte < 10) for byte in a.to_bytes(8))),
        ]
        for a, b in zip(left, right, strict=True)
    ]
