"""Daily sales of shops that differ in size, weekly rhythm and response to a promotion."""

import datetime
import json
from typing import Literal

import numpy as np

from stream_linreg.arrays import Texts
from stream_linreg.formats.blocks import padded
from stream_linreg.formats.output.lines import lines_ending_at
from stream_linreg.synthetic.paced import PacedLines

SHOPS = 40
SETTINGS = {"target": "sales", "time": "day", "key": ("store",), "horizon": 7 * 86_400.0}
_FIELDS = ("day", "store", "promotion", "sales")
_FIRST_DAY = datetime.date(2022, 1, 3)
_WEEK = np.array([-0.2, -0.25, -0.15, 0.0, 0.25, 0.5, -0.15])


class ShopStream(PacedLines):
    def __init__(
        self, seed: int, form: Literal["jsonl", "csv"], count: int | None, rate: float | None
    ) -> None:
        super().__init__(count, rate)
        self.header = ",".join(_FIELDS) + "\n" if form == "csv" else ""
        self._random = random = np.random.default_rng([seed, 2])
        self._level, self._lift = random.normal(6, 1, SHOPS), random.uniform(0.1, 0.6, SHOPS)
        self._weeks = _WEEK * random.uniform(0.3, 1.3, (SHOPS, 1)) + random.normal(0, 0.05, (SHOPS, 7))

    def _make_block(self) -> Texts:
        random, days = self._random, self.taken // SHOPS
        self._level += random.normal(0, 0.01, SHOPS)
        promoted, summer = random.random(SHOPS) < 0.15, 0.15 * np.sin(2 * np.pi * days / 365)
        noise = random.normal(0, 0.06, SHOPS)
        sales = np.exp(self._level + self._weeks[:, days % 7] + self._lift * promoted + summer + noise)
        day = str(_FIRST_DAY + datetime.timedelta(days % 2_000_000))  # the calendar ends in the year 9999
        rows = [(day, f"s{k + 1:02}", int(promoted[k]), round(sales[k])) for k in range(SHOPS)]
        lines = (
            ",".join(map(str, row)) if self.header else json.dumps(dict(zip(_FIELDS, row, strict=True)))
            for row in rows
        )
        data = padded("".join(line + "\n" for line in lines).encode())
        return lines_ending_at(data, np.flatnonzero(data == 10))
