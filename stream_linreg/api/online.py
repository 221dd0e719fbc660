"""The streaming model as a Python object."""

import os
import struct
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, Self, get_args

import numpy as np
from numpy.typing import NDArray

from stream_linreg.api.outcomes import UnusableRowError, each, joined, scores, usable, weighed
from stream_linreg.api.process import guarded, one_blas_thread
from stream_linreg.api.saving import Folder, Lineage
from stream_linreg.api.settings import changed, given
from stream_linreg.api.undo import Undo
from stream_linreg.arrays import Block, Floats, Outcome
from stream_linreg.checkpoint.folder import StateFolder
from stream_linreg.engine import Engine, Single
from stream_linreg.errors import InputError, SettingsError
from stream_linreg.features.roles import some
from stream_linreg.features.weights import read_sample_weight
from stream_linreg.formats.categories import EXACT_INTEGERS
from stream_linreg.formats.output.objects import describe_predictions
from stream_linreg.formats.python.blocks import Table
from stream_linreg.formats.python.events import EventReader
from stream_linreg.formats.python.tables import TableReader
from stream_linreg.formats.python.values import NUMBER_TYPES, ValueReader, numbered_names
from stream_linreg.settings.model import ModelSettings, Serve
from stream_linreg.times.keys import key_name

Event = Mapping[Any, Any] | Sequence[Any] | np.ndarray[Any, Any]

# Up to this many cells, all are checked before any is learned. Beyond it, a way back costs less.
CHECKED_CELLS = 1_000_000
# Up to this many, a refit that is due is solved within the call, on its thread.
SMALL_CELLS = 32_768
_DONE = Single.DONE
_NOT_PLAIN = (struct.error, TypeError, ValueError, OverflowError)


class OnlineRegressor:
    """The model of `stream-linreg run`. Keywords are its model settings, with `penalty` for --lambda.

    A call that raises leaves the model as it was. Threads may share a model, and take turns.

    >>> model = OnlineRegressor()
    >>> for i in range(2000):
    ...     x = {"area": 40 + i % 90, "city": ("paris", "lyon")[i % 7 % 2]}
    ...     model.learn_one(x, 3 * x["area"] + 50 * (x["city"] == "paris"))
    >>> round(model.predict_one({"area": 100, "city": "paris"}), -1)
    350.0
    >>> round(model.coef["area"], 1)
    3.0
    """

    def __init__(self, **settings: Any) -> None:
        self._start(Engine(given(settings).load(ModelSettings), guarded), Lineage(), None)

    def _start(self, engine: Engine, lineage: Lineage, array_width: int | None) -> None:
        self._engine, self._lineage, self._array_width = engine, lineage, array_width
        self._lock = threading.RLock()  # only its holder can release it
        values = ValueReader(engine.settings)
        self._events, self._categories = EventReader(values), values.categories
        self._tables = TableReader(values, self._events, engine.settings.is_unread)
        self._may_diverge = engine.settings.alpha != "auto"
        self._undo: Undo | None = None
        self._keys: tuple[Any, ...] | None = None  # of the events that `_single` takes

    @property
    def settings(self) -> ModelSettings:
        return self._engine.settings

    def predict_one(self, x: Event) -> float:
        """The SGD model's prediction for a dict, or for a list or 1-D array of x0, x1, ..."""
        try:
            self._lock.acquire()  # `with` would add a tenth to the call
            event = x if type(x) is dict else self._as_dict(x)
            if tuple(event) == self._keys or self._lay_out(event):
                single = self._single
                try:
                    single.pack(*event.values())
                    if single.predict() == _DONE:
                        return single.prediction[0]
                except _NOT_PLAIN:
                    pass
            return float(usable(self._engine.predict(self._events.one(event, None))).y_pred[0])
        finally:
            self._lock.release()

    def learn_one(self, x: Event, y: float | None, sample_weight: float | None = None) -> None:
        """Score the model on an event, then learn it. With `y` None or NaN it is only counted."""
        try:
            self._lock.acquire()
            event = x if type(x) is dict else self._as_dict(x)
            packs = (
                sample_weight is None
                and not self._may_diverge
                and (event is x or self._array_width == len(event))
            )
            if packs and (tuple(event) == self._keys or self._lay_out(event)):
                single, result = self._single, 0
                try:
                    single.target[0] = y
                    single.pack(*event.values())
                    result = single.learn()
                except _NOT_PLAIN:
                    pass
                if result == _DONE:
                    return
                if result == Single.ATTEND:
                    return self._engine.attend()
            block = self._events.one(event, y)
            block.weights = None if sample_weight is None else read_sample_weight(sample_weight, 1)
            self._learn([block], "sgd")
            if event is not x and not hasattr(x, "items"):
                self._array_width = len(event)
        finally:
            self._lock.release()

    def learn_many(self, X: Any, y: Any, sample_weight: Any = None, *, serve: Serve = "sgd") -> Floats:
        """Learn rows in order, and give the prediction that each had before it was learned.

        `X` is a 2-D array, a SciPy sparse matrix, a pandas, polars or Arrow frame, or a list of dicts. `y`
        has a value for each row, or names a column of the frame.

        >>> X = np.random.default_rng(0).normal(size=(5000, 2))
        >>> y = X @ [2, -1] + 5
        >>> before = OnlineRegressor().learn_many(X, y)
        >>> bool(np.abs(before - y)[-100:].max() < 0.1)
        True
        """
        return joined(outcome.y_pred for outcome in self._learn_table(X, y, sample_weight, serve, False))

    def learn_scored(
        self, X: Any, y: Any, sample_weight: Any = None, *, serve: Serve = "sgd"
    ) -> dict[str, NDArray[Any]]:
        """As `learn_many`, but gives arrays of `y`, `y_pred`, `residual`, `z` and `alert`, as --scored does.

        >>> X = np.random.default_rng(0).normal(size=(3000, 2))
        >>> y = X[:, 0] + X[:, 1] / 10 + 5 * (np.arange(3000) >= 2500)
        >>> alerts = OnlineRegressor(alert=5).learn_scored(X[:, :1], y)["alert"]
        >>> int(alerts[:2500].sum()), int(alerts[2500:].sum())
        (0, 500)
        """
        return scores(self._learn_table(X, y, sample_weight, serve, True))

    def predict_many(self, X: Any, *, serve: Serve = "sgd") -> Floats:
        """A prediction for each row: SGD's, that of a "refit" of the window, or the "best" of the two."""
        return joined(outcome.y_pred for outcome in self._predict_table(X, serve))

    def predict_quantiles(self, X: Any, *, serve: Serve = "sgd") -> dict[float, Floats]:
        """By each level in `quantiles`, its value for each row. NaN until some errors have been seen.

        >>> X = np.random.default_rng(0).normal(size=(20_000, 2))
        >>> model = OnlineRegressor(quantiles=[0.1, 0.9])
        >>> _ = model.learn_many(X[:, :1], X[:, 0] + X[:, 1])
        >>> {level: round(float(values[0])) for level, values in model.predict_quantiles([[1.0]]).items()}
        {0.1: 0, 0.9: 2}
        """
        if not (names := self.settings.quantiles):
            raise SettingsError(
                "quantiles are learned as events come: make the model with quantiles=[0.1, 0.9]"
            )
        outcomes = self._predict_table(X, serve)
        return {float(name): joined(outcome.quantiles[name] for outcome in outcomes) for name in names}

    def predict_interval(self, X: Any, *, serve: Serve = "sgd") -> tuple[Floats, Floats]:
        """With `interval`: the low and the high end for each row."""
        if not self.settings.interval:
            raise SettingsError("an interval is learned as events come: make the model with interval=0.9")
        outcomes = self._predict_table(X, serve)
        return joined(outcome.low for outcome in outcomes), joined(outcome.high for outcome in outcomes)

    def explain(self, X: Any, *, serve: Serve = "sgd") -> list[dict[str, Any]]:
        """For each row, all that --explain writes: `y_pred`, any quantiles, `base`, `parts` and the model.

        >>> model = OnlineRegressor()
        >>> areas = [*range(50, 151)] * 10
        >>> _ = model.learn_many([{"area": area} for area in areas], [3 * area for area in areas])
        >>> (line,) = model.explain([{"area": 120}], serve="refit")
        >>> round(line["base"]), round(line["parts"]["area"])
        (300, 60)
        """
        return [
            line for outcome in self._predict_table(X, serve, True) for line in describe_predictions(outcome)
        ]

    def _learn_table(self, X: Any, y: Any, sample_weight: Any, serve: Serve, scored: bool) -> list[Outcome]:
        if y is None:
            raise InputError("y must have a target for each row; NaN marks a row that has none")
        with self._lock:
            table = self._read(X, y, serve)
            try:
                blocks = table.blocks()
                if sample_weight is not None:
                    blocks = weighed(blocks, read_sample_weight(sample_weight, table.size))
                outcomes = self._learn(
                    list(blocks) if table.cells <= CHECKED_CELLS else blocks, serve, scored
                )
            except UnusableRowError as error:
                raise InputError(f"row {error.row}: {error}; nothing was learned") from None
            if not table.named and outcomes:
                self._array_width = table.width
            return outcomes

    def _predict_table(self, X: Any, serve: Serve, explain: bool = False) -> list[Outcome]:
        with self._lock:
            table = self._read(X, None, serve)
            is_own = serve == "sgd" or self.settings.is_series
            predict = self._engine.predict if is_own else self._refitted(serve).export(serve).predict
            try:
                return each(lambda block: predict(block, explain), table.blocks())
            except UnusableRowError as error:
                raise InputError(f"row {error.row}: {error}") from None

    def forecast(self, steps: int | None = None, key: Any = None) -> list[dict[str, Any]]:
        """With `time`: a line for each step after each key's last, as `stream-linreg forecast` writes it.

        >>> model = OnlineRegressor(time="day", horizon=2, seasons=[7])
        >>> for day in range(70):
        ...     model.learn_one({"day": day}, 10 + day % 7)
        >>> [(line["time"], round(line["y_pred"])) for line in model.forecast()]
        [(70, 10), (71, 11)]
        """
        with self._lock:
            parts = (
                self._refitted("best").forecaster().forecast(steps, None if key is None else key_name(key))
            )
            return [line for lines in parts for line in lines]

    def describe_key(self, key: Any) -> dict[str, Any]:
        """One entity's own model and score. A key of several fields is a tuple."""
        with self._lock:
            return self._refitted("best").forecaster().describe_key(key_name(key))

    @property
    def coef(self) -> dict[str, float]:
        """The SGD model's coefficients by column, in the data's own units."""
        with self._lock:
            return dict(self._engine.describe("sgd")["coef"])

    @property
    def intercept(self) -> float:
        with self._lock:
            return float(self._engine.describe("sgd")["intercept"])

    def describe(self, serve: Serve = "sgd") -> dict[str, Any]:
        """One model's `intercept`, `coef` and `fill`, as in a state folder's model.json."""
        with self._lock:
            return self._refitted(serve).describe(serve)

    def weight(self, term: str, serve: Serve = "sgd") -> float:
        """The coefficient of a term such as `user=u17`, even if `coef` is too large to list it.

        Raises KeyError for a term that the model does not hold.
        """
        with self._lock:
            if (found := self._refitted(serve).weight(term, serve)) is None:
                raise KeyError(term)
            return found

    def report(self) -> dict[str, Any]:
        """Counts, metrics, coefficients and warnings, as in the command's final report."""
        with self._lock:
            self._engine.refit()
            return self._engine.report()

    def save(self, folder: Folder, *, overwrite: bool = False) -> None:
        """Add a checkpoint to a state folder. Without `overwrite`, only on top of this model's own."""
        with self._lock:
            self._engine.refit()
            self._lineage.save(self._engine, folder, overwrite)

    @classmethod
    def load(cls, folder: Folder, *, checkpoint: int | None = None, **settings: Any) -> Self:
        """The newest checkpoint of a state folder, or a numbered one. Safe beside a running daemon."""
        saved = StateFolder(os.fspath(folder)).load(checkpoint).checkpoint
        model = cls.__new__(cls)
        chosen = given(settings).load(ModelSettings, saved.state.meta["settings"])
        model._start(
            Engine.load(saved.state, chosen, guarded), Lineage(saved.position, {saved.summary}), None
        )
        return model

    def replace(self, **settings: Any) -> Self:
        """A copy that goes on under other settings, of those that may change on resume."""
        saved, model = self.__getstate__(), type(self).__new__(type(self))
        model.__setstate__(saved, given(settings).load(ModelSettings, saved[0].meta["settings"]))
        return model

    def __getstate__(self) -> tuple[Any, ...]:
        with self._lock:
            return self._engine.snapshot(with_latest=False), self._lineage, self._array_width

    def __setstate__(self, saved: tuple[Any, ...], settings: ModelSettings | None = None) -> None:
        state, lineage, array_width = saved
        engine = Engine.load(state, settings, guarded)
        self._start(engine, Lineage(lineage.position, set(lineage.ancestors)), array_width)

    def __repr__(self) -> str:
        keywords = ", ".join(f"{name}={value!r}" for name, value in changed(self.settings).items())
        return f"{type(self).__name__}({keywords})"

    def _as_dict(self, x: Any) -> dict[Any, Any]:
        if hasattr(x, "items") and getattr(x, "ndim", 1) == 1:
            return dict(x.items())
        if not isinstance(x, list | tuple | np.ndarray) or getattr(x, "ndim", 1) != 1:
            raise InputError(
                f"x must be one event, as a dict, list or 1-D array; not a {type(x).__name__} like this"
            )
        self._check_array(len(x))
        return dict(zip(numbered_names(len(x)), x, strict=True))

    def _lay_out(self, x: dict[Any, Any]) -> bool:
        """Get ready for events with these keys, if this one holds only numbers."""
        if self.settings.id or not NUMBER_TYPES.issuperset(map(type, x.values())):
            return False
        names = self._events.names(tuple(x))
        if single := self._engine.single(names):
            if places := [at for at, name in enumerate(names) if self._categories.as_written(name)]:
                single.pack = partial(_pack_ids, single.pack, places)
            self._single: Single = single
            self._keys = tuple(x)
        return single is not None

    def _check_array(self, width: int) -> None:
        """An array's columns are known by position alone, so another shape is a mistake."""
        if self._array_width is None:
            fields, names = self._engine.fields, numbered_names(width, sparse=True)
            if not self.settings.rename and not set(names).issuperset(fields):
                raise InputError(f"{width} unnamed features do not fit the model's: {some(list(fields))}")
        elif width != self._array_width:
            raise InputError(
                f"there are {width} features, but the model has learned arrays of {self._array_width}"
            )

    def _read(self, X: Any, y: Any, serve: Serve) -> Table:
        check_serve(serve)
        table = self._tables.read(X, y)
        if not table.named:
            self._check_array(table.width)
        elif self._array_width and table.names and self._engine.fields.keys().isdisjoint(table.names):
            raise InputError("the model has learned arrays, and X has none of their names x0, x1, ...")
        return table

    def _learn(self, blocks: Iterable[Block], serve: Serve, scored: bool = False) -> list[Outcome]:
        """All of the blocks or none. Those that are not in a list are checked only as they are learned."""
        engine, undo, listed, self._keys = self._engine, self._undo, isinstance(blocks, list), None
        # A model's first events can show that its settings do not fit them.
        if undo is None and (self._may_diverge or not listed or not engine.learned):
            undo = Undo(engine)
        is_small = isinstance(blocks, list) and len(blocks) == 1 and len(blocks[0].values) <= SMALL_CELLS
        if undo is None and not is_small:
            each(lambda block: Outcome(block.y, block.y, engine.check(block)), blocks)
        try:
            # A refit runs beside learning only within a call, while BLAS is held to one thread.
            with nullcontext() if is_small else one_blas_thread():
                try:
                    outcomes = each(
                        lambda block: engine.step(
                            block, serve, beside=not is_small, whole=True, scored=scored
                        ),
                        blocks,
                    )
                finally:
                    engine.rest()
        except BaseException:
            if undo:
                self._engine = undo.engine()
            raise
        self._undo = (
            undo if undo and self._may_diverge and listed and not scored and undo.extend(blocks) else None
        )
        return outcomes

    def _refitted(self, serve: Serve) -> Engine:
        check_serve(serve)
        if serve != "sgd":
            self._engine.refit()
        return self._engine


def _pack_ids(pack: Callable[..., None], places: list[int], *values: Any) -> None:
    for at in places:
        if abs(float(values[at])) >= EXACT_INTEGERS:
            raise OverflowError("a float would round this id")
    pack(*values)


def check_serve(serve: str) -> None:
    if serve not in ("sgd", "refit", "best"):
        raise SettingsError(f"serve must be one of {', '.join(get_args(Serve))}, not {serve!r}")
