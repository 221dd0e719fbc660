"""Running `stream-linreg` as a real process."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stream_linreg.checkpoint.folder import StateFolder

COMMAND = (sys.executable, "-m", "stream_linreg")
PATIENCE = 180  # seconds; enough for a cold compile on a busy machine


class Result(NamedTuple):
    status: int
    stdout: str
    stderr: str

    @property
    def lines(self):
        return [json.loads(line) for line in self.stdout.splitlines()]

    @property
    def report(self):
        return self.lines[-1]


def start(*arguments, env=None, **options):
    """A Popen whose three streams are pipes of bytes, unless `options` say otherwise."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([*COMMAND, *map(str, arguments)], env=os.environ | (env or {}), **pipes | options)


def finish(process, input=b"", status=0):
    """Wait for the end, and check the exit status unless `status` is None."""
    try:
        out, err = process.communicate(input.encode() if isinstance(input, str) else input, PATIENCE)
    finally:
        process.kill()
    result = Result(process.returncode, (out or b"").decode(), (err or b"").decode())
    assert "Traceback" not in result.stderr, result.stderr
    assert status in (None, result.status), result.stderr
    return result


def cli(*arguments, input=b"", status=0, **options):
    return finish(start(*arguments, **options), input, status)


def wait_until(condition, process=None):
    """Return the condition's first true value. Fails if `process` ends before that."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert process is None or process.poll() is None, finish(process, status=None).stderr
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.002)
    return value


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def snapshot(folder):
    """Every file's content, to show that a command changed nothing."""
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def events(count, first=1, seed=0):
    """Events `first` to `first + count - 1` of y = 3a − 2b + 5 + noise, as JSON Lines."""
    rows = np.random.default_rng(seed).normal(size=(first - 1 + count, 3))[first - 1 :].round(3).tolist()
    return "".join(f'{{"a":{a},"b":{b},"y":{3 * a - 2 * b + 5 + e / 10:.4f}}}\n' for a, b, e in rows)


def newest_checkpoint(state):
    """The summary of the newest checkpoint of any events, or None. Far quicker than `inspect`."""
    kept = StateFolder(str(state)).kept()
    summary = kept[-1].summary() if kept else None
    return summary if summary and summary.events else None
