"""One event at a time, at the cost of a kernel call."""

import struct
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from stream_linreg.arrays import PADDING, Block
from stream_linreg.engine import kernel
from stream_linreg.engine import parts as k
from stream_linreg.engine.pipeline import Pipeline
from stream_linreg.jit.held import Held
from stream_linreg.monitor.layout import SGD

_NO_TEXT = np.zeros(PADDING, np.uint8)


class Single:
    """A block of one event of plain numbers, which is filled and run again and again.

    `pack` its values and set `target[0]`; then call `predict` or `learn`, each of which gives DONE, or
    ATTEND if the event was taken and `Engine.attend` is due, or else has done nothing: use `Engine.step`.
    It serves until the engine's next `step`. These are bound calls, since a method would add a tenth.
    """

    DONE, ATTEND = 1, ~1

    def __init__(self, pipeline: Pipeline, names: tuple[str, ...]) -> None:
        numbers, keys = np.full(1 + len(names), np.nan), np.arange(len(names), dtype=np.int32)
        block = Block(names, np.array([0, len(names)], np.int64), keys, numbers[1:], _NO_TEXT, numbers[:1])
        work, self._held = pipeline.work_for(block), Held()
        # Without the ids of these first values, so that each event's are worked out as it comes.
        self._work, self._pipeline = work._replace(cells=pipeline.encoder.names.cells(block)), pipeline
        self._assessing, pipeline.on_hold = Held(), self._hold
        self._hold()
        if pipeline.waiting:
            pipeline.join.put(pipeline.waiting.admit(block))
        held = pipeline.parts.address, self._held.address, pipeline.join.address, None
        run = pipeline.kernel = pipeline.kernel or kernel.run.like(*held, 0, 0, 0)
        self.target: Any = numbers.data
        self.prediction: Sequence[float] = work.out[0].data
        self.pack = partial(struct.Struct(f"{len(names)}d").pack_into, numbers.data, numbers.itemsize)
        self.predict: Callable[[], int] = partial(run, *held, 0, 1, SGD | k.SCREEN | k.STRICT)
        self.learn: Callable[[], int] = partial(
            run, *held, 0, 1, SGD | k.SCREEN | k.STRICT | k.COUNT | k.LEARN
        )
        if pipeline.waiting or pipeline.river or pipeline.settings.alert or pipeline.settings.weight:
            # Each has work in Python for every block.
            self.learn = int

    def _hold(self) -> None:
        self._held.put(self._pipeline.hooked(self._work, None, SGD, self._assessing))
