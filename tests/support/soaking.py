"""An endless, untidy stream, and the watch kept on the process that learns it."""

import json
import math
import statistics
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from stream_linreg.checkpoint.folder import StateFolder
from stream_linreg.checkpoint.retention import RECENT
from stream_linreg.limits import MAX_LEVELS, MAX_REJECTS_BYTES

PHASES = 16
JUNK = (b'{"a":0.5,"b":', b"WARN connection reset by peer", b'{"a":1,"y":"none of it"}')
NEW_SHOP = b"shop-0000000"

needs_proc = pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="samples /proc")


class UntidyStream:
    """Buffers of JSON Lines, made once. Of each 100 lines one is junk, one has no y, and one a new category.

    The slopes turn in a circle, so R² should be the same in every phase. Categories reach their limit in the
    first eighth of the stream, and new ones keep coming.
    """

    def __init__(self, events):
        self.size = 100 * min(max(events // (800 * MAX_LEVELS), 1), 200)
        self._count = max(events // self.size, 1)
        self._repeats = max(self._count // (4 * PHASES), 20_000 // self.size)
        self._variants = max(2000 // self.size, 1)  # so that a phase has enough distinct events
        self._rng = np.random.default_rng(0)
        self._phases = [[self._buffer(phase) for _ in range(self._variants)] for phase in range(PHASES)]
        self.sent, self.y_sum = 0, 0.0

    def _buffer(self, phase):
        angle, lines, y_sum = 2 * math.pi * phase / PHASES, [], 0.0
        for number, (a, b, noise) in enumerate(self._rng.normal(size=(self.size, 3)).round(3).tolist()):
            y = round(5 + 3 * (a * math.cos(angle) + b * math.sin(angle)) + number % 3 + 0.3 * noise, 3)
            shop = NEW_SHOP if number % 100 == 60 else b"shop-%d" % (number % 3)
            features = b'{"a":%r,"b":%r,"shop":"%s"' % (a, b, shop)
            if number % 100 == 20:
                lines.append(JUNK[number // 100 % len(JUNK)])
            elif number % 100 == 40:
                lines.append(features + b"}")
            else:
                lines.append(b'%s,"y":%r}' % (features, y))
                y_sum += y
        return b"\n".join([*lines, b""]), y_sum

    def __iter__(self):
        for number in range(self._count):
            buffer, y_sum = self._phases[number // self._repeats % PHASES][number % self._variants]
            self.sent, self.y_sum = self.sent + self.size, self.y_sum + y_sum
            yield buffer.replace(NEW_SHOP, b"shop-%07d" % number)

    @property
    def counts(self):
        share = self.sent // 100
        return {"events": self.sent, "learned": 98 * share, "unlabelled": share, "rejected": share}

    def assert_counted(self, report):
        assert {name: report[name] for name in self.counts} == self.counts
        assert report["y_mean"] == pytest.approx(self.y_sum / report["learned"], rel=1e-9)


class Sample(NamedTuple):
    events: int
    r2: float
    memory: int
    open_files: int
    checkpoints: int
    checkpoint_bytes: int  # of the newest
    other_bytes: int


def _bytes_in(folder):
    return sum(path.stat().st_size for path in folder.iterdir() if path.is_file())


class Watch(threading.Thread):
    """Takes a sample at each of a process's reports that shows progress."""

    def __init__(self, process, state):
        super().__init__(daemon=True)
        self._process, self._folder = process, StateFolder(str(state))
        self.samples, self.report, self._began = [], {"events": 0}, time.monotonic()
        self.start()

    def run(self):
        for line in self._process.stdout:
            if line.endswith(b"\n"):  # a kill may cut one short
                before, self.report = self.report, json.loads(line)
                if not self.report["final"] and self.report["events"] > before["events"]:
                    with suppress(OSError, IndexError):  # thinned while we looked, or not yet saved
                        self.samples.append(self._sample())

    def _sample(self):
        proc, kept = Path(f"/proc/{self._process.pid}"), self._folder.kept()
        return Sample(
            self.report["events"],
            self.report["models"]["sgd"]["r2"],
            1024 * int((proc / "status").read_text().split("VmRSS:")[1].split()[0]),
            len(list((proc / "fd").iterdir())),
            len(kept),
            _bytes_in(kept[-1].path),
            _bytes_in(self._folder.path),
        )

    def assert_flat(self):
        """The last quarter against the second, by when the window and the categories are full."""
        quarter = len(self.samples) // 4
        assert quarter >= 2, "too short a run to judge"
        early, late = (
            median(part) for part in (self.samples[quarter : 2 * quarter], self.samples[-quarter:])
        )
        print(f"\n{len(self.samples)} samples\nearly: {early}\nlate:  {late}")
        assert late.memory <= 1.1 * early.memory
        assert late.open_files <= early.open_files + 2
        assert late.checkpoint_bytes <= 1.25 * early.checkpoint_bytes
        hours = math.ceil((time.monotonic() - self._began) / 3600) + 1
        assert late.checkpoints <= RECENT + hours + 1
        assert max(sample.other_bytes for sample in self.samples) <= MAX_REJECTS_BYTES + (1 << 20)


def median(samples):
    return Sample(*map(statistics.median, zip(*samples, strict=True)))


def assert_still_accurate(samples):
    scored = [sample.r2 for sample in samples if sample.r2 is not None]
    part = max(len(scored) // 5, 1)
    first, last = statistics.median(scored[:part]), statistics.median(scored[-part:])
    print(f"R² {first:.4f} at the start, {last:.4f} at the end")
    assert first > 0.95
    assert last >= first - 0.01
