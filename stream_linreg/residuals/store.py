"""The owner of the residuals' arrays: their start, their figures, and their saved form."""

import copy
import zlib
from typing import Any

import numpy as np

from stream_linreg import limits
from stream_linreg.arrays import NO_FLOATS, Floats, Ints, Outcome, Rows
from stream_linreg.features.vocabulary import Vocabulary
from stream_linreg.jit.held import Held
from stream_linreg.jit.hooks import Hook
from stream_linreg.jit.vector import LANES, Records
from stream_linreg.linear import Models, no_models
from stream_linreg.loss import Loss
from stream_linreg.monitor.cases import CASE
from stream_linreg.monitor.metrics import finite
from stream_linreg.residuals import kernel, quantiles
from stream_linreg.residuals import layout as at
from stream_linreg.residuals.scale import GAUSSIAN_SIZE
from stream_linreg.state import State, by_field, set_fields

NO_LINES, _NO_SLOTS = np.zeros(0, at.LINE), np.zeros(0, np.int64)
_FROM_SETTINGS = ("form", "alert", "accept", "link", "is_series", "low", "high")


def form_of(levels: list[float]) -> float:
    """Tells a note with these levels from one made under other settings."""
    return float(1 + zlib.crc32(np.array(levels).tobytes()))


def _gaussian(levels: list[float]) -> Records:
    """In units of the mean absolute error."""
    found = np.zeros(len(levels), at.LEVEL)
    if levels:
        from statistics import NormalDist

        normal = NormalDist()
        for k, level in enumerate(levels):
            z = normal.inv_cdf(min(max(level, 1e-12), 1 - 1e-12))
            found[k] = level, z / GAUSSIAN_SIZE, 1 / (normal.pdf(z) * GAUSSIAN_SIZE)
    return found


class Residuals:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary, self.settings = vocabulary, vocabulary.settings
        settings, self.levels = self.settings, self.settings.quantile_levels
        self.spread = spread = at.Spread(
            head=np.zeros(1, at.HEAD),
            traits=np.zeros(1, at.NUMBERS),
            numbers=np.zeros(limits.MAX_COLUMNS // LANES, at.NUMBERS),
            indicators=np.zeros(limits.MAX_COLUMNS, at.INDICATOR),
            errors=np.zeros(at.MODELS, at.ERRORS),
            levels=_gaussian(self.levels),
            multiples=np.zeros((at.MODELS, len(self.levels)), at.MULTIPLE),
        )
        spread.multiples["terms"][:, :, at.CONSTANT] = spread.levels["start"]
        self.head = head = spread.head[0]
        head["form"], head["alert"], head["accept"] = (
            form_of(self.levels),
            settings.alert or 0,
            settings.alert_accept,
        )
        head["link"], head["is_series"] = Loss.of(settings).kind, settings.is_series
        head["low"], head["high"] = (
            map(self.levels.index, settings.interval_levels) if settings.interval else (-1, -1)
        )
        self._quantile_tallies = np.zeros((at.SERVED + 1, len(self.levels)), at.QUANTILE_TALLY)
        self._interval_tallies = np.zeros(at.SERVED + 1, at.INTERVAL_TALLY)
        self.watch = np.zeros((1, 1), at.WATCH)  # of a stream without --time or --key
        self.recent_alerts: list[dict[str, Any]] = []  # newest first
        self._new_scratch()

    def _new_scratch(self) -> None:
        self._held = Held()
        self.note, self.case = np.zeros(at.note_length(limits.MAX_QUANTILES + 2)), np.zeros(1, CASE)

    @property
    def are_needed(self) -> bool:
        return bool(self.levels or self.settings.alert)

    def hook(
        self,
        held: Held,
        rows: Rows,
        fixed: Models,
        watches: Records | None,
        out: Floats,
        lines: Records,
        serves_refit: bool,
    ) -> Hook:
        """Show the kernel the arrays as they now are."""
        tallies, watches = (
            (self._quantile_tallies, self._interval_tallies),
            self.watch if watches is None else watches,
        )
        counts = self._vocabulary.tables.counts
        models = at.MODELS if (self.levels or serves_refit) and not self.settings.is_series else 1
        held.put(
            at.Assessing(
                self.spread, *tallies, self.note, self.case, watches, rows, counts, fixed, out, lines, models
            )
        )
        return Hook.of(kernel.assess, held)

    def offer(
        self,
        model: int,
        rows: Rows,
        centres: Floats,
        units: Floats = NO_FLOATS,
        slots: Ints = _NO_SLOTS,
        watches: Records | None = None,
    ) -> Floats:
        """A row of quantiles for each level, about a model's linear predictions. For one thread."""
        out = np.empty((1 + len(self.levels), rows.size))
        if self.levels:
            none = no_models(self._vocabulary.numeric[:1], self._vocabulary.dense)
            hook = self.hook(self._held, rows, none, watches, out, NO_LINES, True)
            kernel.offer_each(hook, self.case, model, centres, units, slots)
        return out[1:]

    def name(self, outcome: Outcome, by_level: Floats) -> Outcome:
        """Add the rows of quantiles to an outcome."""
        if self.settings.interval:
            outcome.low, outcome.high = by_level[self.head["low"]], by_level[self.head["high"]]
        outcome.quantiles = {
            name: by_level[self.levels.index(float(name))] for name in self.settings.quantiles
        }
        return outcome

    def copy(self, vocabulary: Vocabulary) -> "Residuals":
        """One for a saved model, which later events do not change."""
        other = copy.copy(self)
        other._vocabulary, other.spread = vocabulary, at.Spread(*(array.copy() for array in self.spread))
        other.head = other.spread.head[0]
        other._new_scratch()
        return other

    @np.errstate(all="ignore")
    def figures(self, model: int) -> dict[str, Any]:
        """Of all the quantiles that were offered and have been scored."""
        figures: dict[str, Any] = {}
        if self.settings.interval:
            figures["coverage"] = finite(
                np.divide(*self._interval_tallies[model][["covered", "offered"]].tolist())
            )
        for name in self.settings.quantiles:
            sums = self._quantile_tallies[model, self.levels.index(float(name))]
            figures.setdefault("quantiles", {})[name] = {
                "coverage": finite(sums["covered"] / sums["offered"]),
                "pinball": finite(sums["pinball"] / sums["offered"]),
            }
        return figures

    def describe(self, model: int) -> dict[str, Any]:
        """All that a model's quantiles rest on without --time or --key.

        Let c be `y_pred`, or its logarithm under --log-target. The number `size` is log(|c| + error / 10), or
        c itself under --log-target. A number's z is (x − mean) / deviation, within ±3. Its part is
        slope·z + bend·(|z| − √(2/π)); or `missing`; and z and its part are 0 if its deviation is. The shape
        sums the parts of `size` and `numbers`, and `present` for each such column of the event, within ±12.
        With multiples [a, b], a quantile is c + error·exp(shape)·(a + b·z of size). It is raised to the one
        before it and to any `floor`, and under --log-target it is exponentiated.
        """
        spread, columns, head = self.spread, self._vocabulary.columns, self.head

        def number(records: Records, place: int) -> dict[str, float]:
            record = records[place // LANES]
            return {name: float(record[name][place % LANES]) for name in at.DESCRIBED}

        weights, multiples = spread.indicators["weight"], spread.multiples[model]
        is_known = multiples["seen"] >= quantiles.WARM_UP
        terms = multiples["terms"][:, [at.CONSTANT, at.SIZE]].tolist()
        never_negative = head["since_negative"] >= min(head["lessons"], quantiles.FORGOTTEN)
        return {
            "error": kernel.mean_size_of(spread.errors, model),
            "size": number(spread.traits, at.SIZE),
            "numbers": {
                columns.names[c]: number(spread.numbers, j) for j, c in enumerate(columns.dense.tolist())
            },
            "present": {columns.names[c]: float(weights[c]) for c in np.flatnonzero(weights).tolist()},
            "multiples": {
                repr(level): terms[k] if is_known[k] else None for k, level in enumerate(self.levels)
            },
            "floor": 0.0 if never_negative and not self.settings.log_target else None,
        }

    def _whole(self) -> dict[str, Records]:
        """The arrays that hold under any levels."""
        spread, vocabulary = self.spread, self._vocabulary
        return {
            "traits": spread.traits,
            "numbers": spread.numbers[: -(-len(vocabulary.columns.dense) // LANES)],
            "indicators": spread.indicators[: vocabulary.width],
            "errors": spread.errors,
            "watch": self.watch,
        }

    def state(self) -> State:
        arrays = by_field("head", self.spread.head, *_FROM_SETTINGS)
        by_level = {"multiples": self.spread.multiples, "quantiles": self._quantile_tallies}
        for name, records in (self._whole() | by_level | {"interval": self._interval_tallies}).items():
            arrays |= by_field(name, records)
        meta = {"levels": self.levels, "interval": self.settings.interval, "alerts": list(self.recent_alerts)}
        return State(meta, arrays)

    def restore(self, state: State) -> None:
        """A level that the saved model lacks starts anew. What an older format lacks stays 0."""
        arrays, saved = self.state().arrays | state.arrays, state.meta["levels"]
        set_fields("head", self.spread.head, arrays, *_FROM_SETTINGS)
        for name, records in self._whole().items():
            set_fields(name, records, arrays)
        if state.meta["interval"] == self.settings.interval:
            set_fields("interval", self._interval_tallies, arrays)
        ours = [k for k, level in enumerate(self.levels) if level in saved]
        theirs = [saved.index(self.levels[k]) for k in ours]
        for name, records in (("multiples", self.spread.multiples), ("quantiles", self._quantile_tallies)):
            for key in records.dtype.names or ():
                if f"{name}.{key}" in state.arrays:
                    records[key][:, ours] = state.arrays[f"{name}.{key}"][:, theirs]
        self.recent_alerts = list(state.meta["alerts"])
