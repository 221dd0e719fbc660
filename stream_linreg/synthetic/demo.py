"""The demo's streams: flat prices in a market whose tastes change, or the sales of shops."""

import numpy as np

from stream_linreg.formats import record_decoder
from stream_linreg.ports import Batch, Places, Source, Status
from stream_linreg.settings.input import InputSettings
from stream_linreg.settings.model import ModelSettings
from stream_linreg.synthetic.shops import ShopStream
from stream_linreg.synthetic.stream import Feature, Recipe, SyntheticStream

FLATS = Recipe(
    [
        Feature("area_m2", 2.4, 3.6, mean=90, spread=18, decimals=1),
        Feature("rooms", 14, 5, mean=4, spread=0.9, decimals=0),
        Feature("age_years", -1.1, 0.6, mean=45, spread=12, decimals=0),
        Feature("km_to_centre", -12, -3, mean=8, spread=2, decimals=2),
        Feature("garden_m2", 0.2, 1.9, mean=40, spread=10, decimals=0),
    ],
    intercept=180,
    noise=14,
    drift_events=60_000,
    target="price",
)


class DemoSource(Source):
    """Goes through the decoder as JSON, like any other input."""

    replayable = False

    def __init__(self, model: ModelSettings, seed: int, count: int | None, rate: float) -> None:
        self._stream = (
            ShopStream(seed, "jsonl", count, rate)
            if model.is_series
            else SyntheticStream(FLATS, seed, "jsonl", count, rate)
        )
        self._decoder = record_decoder(model, InputSettings())
        self._count = count
        self._bytes = 0
        self._stopped = False

    @property
    def finished(self) -> bool:
        return self._stopped or self._stream.finished

    def poll(self, timeout: float) -> Batch | None:
        first = self._stream.taken + 1
        if self.finished or (lines := self._stream.take(timeout)) is None:
            return None
        self._bytes += int(lines.ends[-1] - lines.starts[0]) + 1
        return Batch(self._decoder.decode(lines), Places(np.arange(first, self._stream.taken + 1)), "demo")

    def status(self) -> Status:
        if self._count is None or not self._stream.taken:
            return Status()
        return Status(done_bytes=self._bytes, total_bytes=self._bytes * self._count // self._stream.taken)

    def stop(self) -> None:
        self._stopped = True
