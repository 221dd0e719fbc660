"""Room for a block's reasons, and the names of their parts."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from stream_linreg import limits
from stream_linreg.arrays import Ints, Reasons, Rows
from stream_linreg.explain import kernel as k
from stream_linreg.features.encoder import Encoder
from stream_linreg.features.tables import Cells
from stream_linreg.features.vocabulary import REST_NAME
from stream_linreg.jit.held import Held
from stream_linreg.jit.hooks import Hook
from stream_linreg.learn.learner import Learner
from stream_linreg.learn.model import Model
from stream_linreg.linear import Models
from stream_linreg.rows import empty_rows
from stream_linreg.series import layout as at
from stream_linreg.series.layout import Series
from stream_linreg.settings.model import ModelSettings

_NO_FORECAST = k.Forecast(
    np.zeros(0, at.EVENT),
    np.zeros(0, at.FOUND),
    np.zeros(0, at.BLEND),
    np.zeros(0, at.KEY),
    np.zeros((0, 0), at.WEIGHTS),
    np.zeros(0),
    np.zeros(0, np.int32),
)


@cache
def _no_sgd() -> Model:
    return Learner(ModelSettings()).model


class Explainer:
    """For one thread, and one block at a time."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder, self._held = encoder, Held()
        self._met, self._order, self._used = (
            np.zeros(k.PARTS, k.MET),
            np.zeros(k.PARTS, np.int32),
            np.zeros(2, np.int64),
        )

    def begin(self, size: int) -> None:
        starts, ends, learned, model = np.zeros((4, size), np.int64)
        self._found = k.Found(
            starts, ends, np.empty(0, np.int32), np.empty(0), np.full(size, np.nan), learned, model
        )
        self._met[self._order[: self._used[1]]] = 0
        self._used[:] = 0

    def hook(
        self, cells: Cells, rows: Rows, fixed: Models, learned: Ints, sgd: Model | None, series: Series | None
    ) -> Hook:
        """Show the kernel the arrays as they now are. Without `sgd`, the models are all fixed."""
        vocabulary, found = self._encoder.vocabulary, self._found
        tables = vocabulary.tables
        derived = rows.width + len(tables.tail_products) + len(tables.crosses) + 1
        if len(found.parts) < (room := len(found.base) * derived + int(cells.starts[-1] - cells.starts[0])):
            parts, shares, used = np.empty(2 * room, np.int32), np.empty(2 * room), self._used[0]
            parts[:used], shares[:used] = found.parts[:used], found.shares[:used]
            found = self._found = found._replace(parts=parts, shares=shares)
        forecast = _NO_FORECAST
        if series:
            scratch = series.scratch
            forecast = k.Forecast(
                scratch.event,
                scratch.found,
                series.blend,
                series.keys,
                series.weights,
                scratch.inputs,
                series.number_places,
            )
        models = rows, fixed, sgd or _no_sgd(), int(sgd is not None)
        again = cells, self._encoder.scratch, empty_rows(1, rows.width, limits.MAX_COLUMNS)
        self._held.put(
            k.Explaining(
                tables,
                vocabulary.levels.table,
                *models,
                *again,
                forecast,
                learned,
                self._met,
                self._order,
                self._used,
                found,
            )
        )
        return Hook.of(k.explain, self._held)

    def reasons(self, models: Sequence[str]) -> Reasons:
        """`models` are the names of those in SGD's lane and the refit's."""
        met, names = self._order[: self._used[1]].tolist(), dict[int, str]()
        taken = set[str]()
        for part in sorted(met, reverse=True):  # fields first, since one may be called `a*b`
            name = self._name(part)
            while name in taken:
                name += "#"
            names[part] = name
            taken.add(name)
        found = self._found._replace(parts=self._found.parts[: self._used[0]])
        return Reasons(*found, [names[part] for part in met], models)

    def _name(self, part: int) -> str:
        vocabulary = self._encoder.vocabulary
        if part >= k.FIELDS:
            return vocabulary.field_names[part - k.FIELDS]
        if part >= k.PRODUCTS:
            return vocabulary.columns.names[part - k.PRODUCTS]
        if part >= k.CROSSES:
            return "*".join(vocabulary.settings.crosses[part - k.CROSSES])
        return REST_NAME if part == k.UNNAMED else f"history({vocabulary.settings.target})"
