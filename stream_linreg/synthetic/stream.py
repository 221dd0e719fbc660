"""Events y = intercept + Σ slope·x + noise, as text. One seed gives the same bytes however they are read.

Each x is one of a few thousand normal quantiles, whose text is prepared once: a value costs one store.
"""

import json
import math
from collections.abc import Sequence
from functools import cache
from statistics import NormalDist
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_linreg.arrays import PADDING, Bytes, Floats, Ints, Texts
from stream_linreg.formats.output.digits import MAX_FLOAT_BYTES, put_float
from stream_linreg.formats.output.lines import lines_ending_at
from stream_linreg.jit import Kernel
from stream_linreg.jit.words import store_word, u64
from stream_linreg.synthetic.paced import PacedLines

LEVELS = 4096
_BLOCK_VALUES = 1 << 14  # small enough that the allocator reuses a block's memory


class Feature(NamedTuple):
    """Its values must be written in at most seven characters."""

    name: str
    slope: float
    drifted_slope: float  # what `slope` turns into, and back from
    mean: float = 0.0
    spread: float = 1.0
    decimals: int = 4


class Recipe(NamedTuple):
    features: Sequence[Feature]
    intercept: float
    noise: float
    drift_events: int | None = None  # events from `slope` to `drifted_slope`
    target: str = "y"


def random_recipe(features: int, seed: int, noise: float, drift_events: int | None) -> Recipe:
    slopes = np.random.default_rng([seed, 0]).normal(size=(features, 2)).round(2).tolist()
    return Recipe([Feature(f"x{j}", *pair) for j, pair in enumerate(slopes)], 5.0, noise, drift_events)


def _words(text: bytes) -> list[int]:
    """Words of up to seven bytes of text, each with their count in its top byte."""
    pieces = [text[at : at + 7] for at in range(0, len(text), 7)]
    return [int.from_bytes(piece, "little") | len(piece) << 56 for piece in pieces]


@cache
def _levels(mean: float, spread: float, decimals: int) -> tuple[list[float], list[int]]:
    normal = NormalDist(mean, spread)
    texts = [f"{normal.inv_cdf((i + 0.5) / LEVELS):.{decimals}f}" for i in range(LEVELS)]
    return [float(text) for text in texts], [word for text in texts for (word,) in [_words(text.encode())]]


def _put_events(
    out: Bytes,
    ends: Ints,
    picks: NDArray[np.uint16],
    words: NDArray[np.uint64],
    literals: NDArray[np.uint64],
    y_bits: Ints,
    ending: int,
) -> None:
    """Row `j` of `literals` comes before feature `j`, and its last row before y."""
    at = 0
    for event in range(len(ends)):
        for j in range(len(literals)):
            for word in literals[j]:
                store_word(out, at, word)
                at += int(np.int64(word >> u64(56)))
            if j < picks.shape[1]:
                word = words[picks[event, j]]
                store_word(out, at, word)
                at += int(np.int64(word >> u64(56)))
        at = put_float(out, at, y_bits[event])
        store_word(out, at, u64(ending))
        at += ending >> 56
        ends[event] = at - 1


_write_events = Kernel(_put_events, callee_folders=("formats/output",))


class SyntheticStream(PacedLines):
    def __init__(
        self, recipe: Recipe, seed: int, form: Literal["jsonl", "csv"], count: int | None, rate: float | None
    ) -> None:
        super().__init__(count, rate)
        self._recipe = recipe
        self._random = np.random.default_rng([seed, 1])
        shapes = [(feature.mean, feature.spread, feature.decimals) for feature in recipe.features]
        distinct = list(dict.fromkeys(shapes))
        self._values = np.array([_levels(*shape)[0] for shape in distinct]).ravel()
        self._words = np.array([_levels(*shape)[1] for shape in distinct], np.uint64).ravel()
        self._first_level = np.array([distinct.index(shape) * LEVELS for shape in shapes], np.uint16)
        self._slopes = np.array([(feature.slope, feature.drifted_slope) for feature in recipe.features])

        names = [*(feature.name for feature in recipe.features), recipe.target]
        if form == "csv":
            self.header, before, ending = ",".join(names) + "\n", ["", *"," * len(shapes)], b"\n"
        else:
            keys = [f"{',' if j else '{'}{json.dumps(name)}:" for j, name in enumerate(names)]
            self.header, before, ending = "", keys, b"}\n"
        rows = [_words(text.encode()) for text in before]
        width = max(map(len, rows))
        self._literals = np.array([row + [0] * (width - len(row)) for row in rows], np.uint64)
        self._ending = _words(ending)[0]
        self._line_bytes = sum(map(len, before)) + 7 * len(shapes) + MAX_FLOAT_BYTES + len(ending)

    def _make_block(self) -> Texts:
        size = max(_BLOCK_VALUES // len(self._slopes), 1)
        raw = self._random.bit_generator.random_raw(-(-size * len(self._slopes) // 4))
        picks = raw.view(np.uint16)[: size * len(self._slopes)].reshape(size, -1) & np.uint16(LEVELS - 1)
        picks += self._first_level
        out, ends = np.empty(size * self._line_bytes + PADDING, np.uint8), np.empty(size, np.int64)
        y = self._targets(self._values.take(picks, mode="wrap"))
        _write_events(out, ends, picks, self._words, self._literals, y.view(np.int64), self._ending)
        return lines_ending_at(out, ends)

    def _targets(self, x: Floats) -> Floats:
        recipe = self._recipe
        y: Floats = x @ self._slopes[:, 0]
        if recipe.drift_events:
            turn = np.arange(self.taken, self.taken + len(x)) * (math.pi / recipe.drift_events)
            y += (1 - np.cos(turn)) / 2 * (x @ self._slopes[:, 1] - y)
        return (y + self._random.normal(recipe.intercept, recipe.noise, len(x))).round(4)
