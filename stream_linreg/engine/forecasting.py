"""A forecast fixed at one moment: for events, for the steps to come, and for a look at one key."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from stream_linreg import limits, linear
from stream_linreg.arrays import PADDING, Block, Bytes, Floats, Ints, LinearModel, Outcome, Rows
from stream_linreg.engine.predictor import Predictor
from stream_linreg.errors import SettingsError
from stream_linreg.features.listing import Listing
from stream_linreg.features.tables import Tables
from stream_linreg.jit import Kernel
from stream_linreg.jit.vector import lane
from stream_linreg.series import events, future, history, reporting
from stream_linreg.series import layout as at
from stream_linreg.series.layout import NONE, Series
from stream_linreg.series.store import Forecaster
from stream_linreg.times.stamps import NO_NAMES, Stamps

_CHUNK_ROWS = 50_000


def _forecast_rows(
    series: Series,
    tables: Tables,
    models: linear.Models,
    stamps: Stamps,
    rows: Rows,
    options: tuple[float, int, bool],
    out: Floats,
    withheld: Bytes,
) -> None:
    """With `feeds_back`, a key's rows come together, and each forecast is a target for those after it."""
    (width, log_target, feeds_back), view, found = options, series.scratch.viewing[0], series.scratch.found[0]
    view.is_open, fed, reached = 0, 0, -np.inf
    for i in range(rows.y.size):
        until = events.begin(series, stamps, i)
        if found.slot == NONE:
            view.is_open = 0
        else:
            if not (view.is_open and view.slot == found.slot and until >= reached):  # else the view goes on
                history.open_view(series, found.slot)
                fed = i
            history.catch_up(series, found.slot, until, -np.inf, events.ALL_PENDING)
            while feeds_back and fed < i and stamps.times[fed] <= until:
                if rows.y[fed] == rows.y[fed]:
                    history.take(series, found.slot, stamps.times[fed], rows.y[fed], 0.0)
                fed += 1
        reached = until
        events.fill_row(series, tables, rows.dense[i])
        shared = linear.evaluate(models, rows, i)
        unit = events.forecast(
            series, rows.dense[i], lane(shared, at.SGD), lane(shared, at.REFIT), models, at.REFIT
        )
        events.write(series, width * unit if unit > 0 else np.nan, log_target, out, withheld, i)
        rows.y[i] = series.scratch.event[0].forecast


_forecast = Kernel(_forecast_rows, callee_folders=(".", "features", "join", "series", "times"))


class SeriesPredictor(Predictor):
    """`model` is the shared model that it describes itself by. `shared` are SGD and any refit."""

    def __init__(
        self,
        name: str,
        model: LinearModel,
        forecaster: Forecaster,
        shared: tuple[LinearModel, LinearModel | None],
        half_width: float,
        about: dict[str, Any],
        copied: bool,
    ) -> None:
        super().__init__(name, model, forecaster.vocabulary, half_width, about)
        self.name, self._forecaster = (
            reporting.FORECAST,
            forecaster.for_reading(self.encoder.vocabulary, copied),
        )
        self._shared = {at.SGD: shared[0], at.REFIT: shared[1] or shared[0]}
        self._models = linear.no_models(self.encoder.vocabulary.numeric, self.encoder.columns.dense)
        for which, each in self._shared.items():
            linear.put(self._models, which, each)

    def predict(self, block: Block) -> Outcome:
        with self._encoding:
            stamps, rejects, _, _ = self._forecaster.stamp(block, self.encoder.names)
            rows, y, unusable = self.encoder.encode(block, grow=False)
            if rejects := rejects | unusable:
                stamps.times[list(rejects) * bool(len(stamps.times))] = 0
            out, withheld = self._forecast(stamps, rows, feeds_back=False)
        out[:, list(rejects)], withheld[list(rejects)] = np.nan, 0
        keys = stamps.names if self.encoder.settings.key else None
        return Outcome(out[0], y, rejects, *out[1:], withheld=withheld, keys=keys)  # type: ignore[misc]

    def _forecast(self, stamps: Stamps, rows: Rows, feeds_back: bool) -> tuple[Floats, Bytes]:
        settings, size = self.encoder.settings, rows.size
        out, withheld = np.empty((3 if settings.interval else 1, size)), np.zeros(size, np.uint8)
        options = float(self._half_width), int(settings.log_target), feeds_back
        arrays = self._forecaster.arrays, self.encoder.vocabulary.tables, self._models
        _forecast(*arrays, stamps, rows._replace(y=np.empty(size)), options, out, withheld)
        return out, withheld

    def _ahead(self, slots: Ints, times: Floats) -> tuple[Floats, Bytes]:
        """For each key, at its row of times, with every feature missing."""
        size, hashes = times.size, np.repeat(self._forecaster.arrays.keys["hash"][slots], times.shape[1])
        no_cells = (
            np.zeros(size + 1, np.int64),
            np.empty(0, np.int32),
            np.empty(0),
            np.zeros(PADDING, np.uint8),
        )
        with self._encoding:
            rows = self.encoder.encode(Block((), *no_cells, np.full(size, np.nan)), grow=False).rows
            return self._forecast(
                Stamps(times.ravel(), np.empty(0, np.uint8), hashes, NO_NAMES), rows, feeds_back=True
            )

    @property
    def keys(self) -> int:
        return int(self._forecaster.head["held"])

    @property
    def steps_in_horizon(self) -> int:
        """The steps whose forecasts rest on real targets alone."""
        return max(1, int(self._forecaster.head["horizon"] / future.step_of(self._forecaster)[0]))

    def forecast(self, steps: int | None = None, key: str | None = None) -> Iterator[list[dict[str, Any]]]:
        """Lines for the steps after each key's last, some keys at a time; by default, to the horizon."""
        forecaster, direct = self._forecaster, self.steps_in_horizon
        steps = min(direct, limits.MAX_FORECAST_STEPS) if steps is None else steps
        if not 1 <= steps <= limits.MAX_FORECAST_STEPS:
            raise SettingsError(f"a forecast takes 1 to {limits.MAX_FORECAST_STEPS:,} steps, not {steps:,}")
        slots = np.arange(self.keys) if key is None else np.array([reporting.slot_of(forecaster, key)])
        write_time = cache(lambda time: reporting.write_time(forecaster, time))
        for first in range(0, len(slots), size := max(1, _CHUNK_ROWS // steps)):
            part = slots[first : first + size]
            out, withheld = self._ahead(part, times := future.future_times(forecaster, part, steps))
            out[:, withheld != 0] = np.nan
            figures = np.where(np.isfinite(out), out, None).T.tolist()  # type: ignore[call-overload]
            names = [
                reporting.name_of(forecaster.arrays, slot) if forecaster.settings.key else None
                for slot in part
            ]
            lines = []
            for number, (time, values) in enumerate(zip(times.ravel().tolist(), figures, strict=True)):
                line: dict[str, Any] = {"key": names[number // steps], "time": write_time(time)}
                # An interval holds for the horizon that it was scored at.
                named = zip(("y_pred", "low", "high"), values, strict=False)
                lines.append(
                    line
                    | (dict(named) if number % steps < direct else {"y_pred": values[0], "recursive": True})
                )
            yield lines

    def describe_key(self, name: str) -> dict[str, Any]:
        """One key's model and score. Raises InputError if there is no such key."""
        forecaster, listing = self._forecaster, Listing(self.encoder.vocabulary)
        slot, event = reporting.slot_of(forecaster, name), forecaster.arrays.scratch.event[0]
        with self._encoding:
            # A horizon after its last event, all its targets are known.
            key = forecaster.arrays.keys[slot]
            known = key["newest"] if key["newest"] > -np.inf else key["previous"]
            self._ahead(
                np.array([slot]), np.array([[known + forecaster.head["horizon"] if known > -np.inf else 0.0]])
            )
            level, scale = (
                self.encoder.loss.inverse_link(np.array([event["offset"]]))[0],
                float(event["scale"]),
            )
        shared = {which: listing.describe(model)["coef"] for which, model in self._shared.items()}
        return {"key": name, "level": float(level)} | reporting.describe_key(forecaster, slot, shared, scale)
