"""Timing whole processes. Imports nothing large, since a child's peak memory starts at its parent's."""

import hashlib
import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from benchmarks.workspace import HERE, ROOT, US

RIVER, WABBIT, POLARS = "river", "Vowpal Wabbit", "polars-online"
PATIENCE = {RIVER: 1.5, POLARS: 6, WABBIT: math.inf}  # seconds, after which the rest is projected
# Vowpal Wabbit reads only its own format, in which these are all the plain shape.
JSON_SPELLINGS = ("spaced", "shuffled")


class RunError(Exception):
    """A program failed, or did not do all of its job."""


class Input(NamedTuple):
    shape: str
    count: int
    form: str = "jsonl"


def measure(command, piped=None, env=None, cpu=False):
    """Wall time, peak memory and maybe CPU time, and the last line of stdout with the number of lines."""
    with ExitStack() as stack:
        out, said = (stack.enter_context(tempfile.TemporaryFile()) for _ in range(2))
        start, stdin = time.perf_counter(), subprocess.DEVNULL
        if piped:
            stdin = stack.enter_context(subprocess.Popen(["cat", piped], stdout=subprocess.PIPE)).stdout
        options = {"stdin": stdin, "stdout": out, "stderr": said, "env": os.environ | (env or {})}
        with subprocess.Popen(list(map(str, command)), **options) as process:
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            said.seek(0)
            raise RunError(f"{command} failed:\n{said.read().decode()[-1500:]}")
        out.seek(0)
        lines, last = 0, b"{}"
        for line in out:
            lines, last = lines + 1, line
    peak = usage.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10)
    used = {"cpu_seconds": round(usage.ru_utime + usage.ru_stime, 3)} if cpu else {}
    return {"seconds": round(seconds, 3), "peak_mb": round(peak), **used}, json.loads(last), lines


def expect(what, found, wanted):
    if found != wanted:
        raise RunError(f"{what}: {found:,}, and not {wanted:,}")


class Runner:
    """Makes inputs, and times each distinct job once, so that rows may share their runs."""

    def __init__(self, cache, scratch, peer_python, repeats):
        self.peer_python = peer_python
        self._scratch, self._repeats, self._done = scratch, repeats, {}
        version = hashlib.sha256(
            b"".join((HERE / name).read_bytes() for name in ("shapes.py", "ids.py", "panels.py"))
        ).hexdigest()[:8]
        self._inputs = cache / f"inputs-{version}"
        for stale in set(cache.glob("inputs-*")) - {self._inputs}:
            shutil.rmtree(stale)
        self._inputs.mkdir(parents=True, exist_ok=True)

    def new_path(self):
        return Path(tempfile.mkdtemp(dir=self._scratch), "out")

    def file(self, source):
        """The input's path, with its bytes in the page cache."""
        name, real = source.shape, Path(source.shape)
        if real.is_absolute():
            name = f"{real.name.split('.')[0]}-{hashlib.sha256(real.read_bytes()).hexdigest()[:8]}"
        path = self._inputs / f"{name}-{source.count}.{source.form}"
        if not Path(f"{path}.json").exists():
            command = [sys.executable, "-m", "benchmarks.shapes", *map(str, source), path]
            subprocess.run(command, cwd=ROOT, check=True)
            os.sync()  # or a checkpoint's fsync would wait for this file
        subprocess.run(["cat", path], stdout=subprocess.DEVNULL, check=True)
        return path

    def best(self, key, attempt):
        if key not in self._done:
            attempts = [attempt() for _ in range(self._repeats)]
            self._done[key] = min(attempts, key=lambda figures: figures["seconds"])
        return self._done[key]

    def ours(self, source, *flags, pipe=False, predictions=False, learned=None, cold=False, state=True):
        """`run` with every default, and a new state folder."""

        def attempt():
            path = self.file(source)
            with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
                command = [*US, "run", "-" if pipe else path, "--json"]
                command += [flag.replace("{folder}", folder) for flag in flags]
                command += ["--state", f"{folder}/state"] * state
                command += ["--predictions", f"{folder}/predictions"] * predictions
                env = {"NUMBA_CACHE_DIR": f"{folder}/kernels"} if cold else None
                figures, report, _ = measure(command, pipe and path, env)
            expect("events learned", report["learned"], learned or source.count)
            return figures | {name: report[name] for name in ("levels", "keys") if name in report}

        return self.best((source, flags, pipe, predictions, cold, state), attempt)

    def peer(self, name, source, whole=False, predictions=False, **job):
        """A peer that ran out of patience keeps its start-up time, and its loop is scaled to the input."""
        python = self.peer_python or sys.executable
        if name != RIVER and not self.peer_python:
            return "not installed"
        if name == WABBIT:
            shape = "20" if source.shape in JSON_SPELLINGS else source.shape
            source = Input(shape, source.count, "vw.gz" if source.form.endswith(".gz") else "vw")

        def attempt():
            path = self.file(source)
            with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
                seconds = math.inf if whole else PATIENCE[name]
                out = f"{folder}/predictions" if predictions else None
                text = json.dumps({"path": str(path), "seconds": seconds, "predictions": out, **job})
                command = [python, HERE / "stream_peers.py", name, text]
                figures, report, _ = measure(command, job.get("pipe") and path)
            if name == WABBIT and source.shape != "20":  # quick to make again, and gigabytes in all
                Path(f"{path}.json").unlink()
                path.unlink()
            if report["loop_seconds"] < seconds:
                expect(f"events read by {name}", report["events"], source.count)
            elif report["events"] < source.count:
                figures["seconds"] += report["loop_seconds"] * (source.count / report["events"] - 1)
                figures["prefix"] = report["events"]
            return figures

        return self.best((name, source, whole, predictions, *job.items()), attempt)
