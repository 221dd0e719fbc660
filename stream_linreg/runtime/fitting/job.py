"""From settings to a finished fit: of files, maybe saved as a new model, or of a saved model's window."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace

from msgspec import structs

from stream_linreg.arrays import Rows, written
from stream_linreg.checkpoint.folder import StateFolder
from stream_linreg.checkpoint.store import FolderStore
from stream_linreg.engine import Engine
from stream_linreg.errors import SettingsError
from stream_linreg.features.encoder import Encoder
from stream_linreg.features.knots import LAST_LOOK, knots_for
from stream_linreg.files.sink import Start, require_distinct
from stream_linreg.files.source import FileSource
from stream_linreg.ports import Batch, Sink, Source
from stream_linreg.report.logged import LoggedRejects
from stream_linreg.rows import joined, select
from stream_linreg.runtime.fitting.columnless import note_columnless, without_rest
from stream_linreg.runtime.fitting.reading import Reading, Rereadable
from stream_linreg.runtime.fitting.review import Review
from stream_linreg.runtime.outputs import open_outputs
from stream_linreg.runtime.saved import load_saved
from stream_linreg.settings.model import ALL, ModelSettings
from stream_linreg.settings.tree import Settings
from stream_linreg.solve.whole.degree import choose_degree
from stream_linreg.solve.whole.fit import Plan, fit_rows
from stream_linreg.solve.whole.result import Result
from stream_linreg.solve.whole.spool import Spool

log = logging.getLogger("stream_linreg")


def fit_input(settings: Settings) -> Result:
    with ExitStack() as stack:
        job = _FitJob(stack, settings)
        return job.of_files() if settings.files else job.of_window()


def _with_knots(model: ModelSettings, source: Source) -> ModelSettings:
    """Every row of a fit needs the same columns, so the first rows are read once more to choose them."""
    encoder, sample = Encoder(structs.replace(model, degree=1)), list[Rows]()
    for rows in Reading(source, encoder):
        sample.append(select(rows, rows.y == rows.y))
        if sum(each.size for each in sample) >= LAST_LOOK:
            break
    first = joined(sample, encoder.columns)
    found = knots_for(encoder.vocabulary, first.cut(0, min(first.size, LAST_LOOK)))
    # A name that never came is kept, to be warned of.
    known = encoder.vocabulary.field_index
    kept = [entry for entry in model.curves if entry != ALL and entry not in known]
    return structs.replace(
        model, curves=(*kept, *(f"{name}={'/'.join(map(written, knots))}" for name, knots in found.items()))
    )


class _FitJob:
    def __init__(self, stack: ExitStack, settings: Settings) -> None:
        self._stack, self._settings = stack, settings
        held = {"validation": settings.fit.validation, "test": settings.fit.test}
        self._held_paths = {name: path for name, path in held.items() if path}
        self._held: dict[str, Source] = {}
        named = {"rejects": settings.run.rejects, "plot": settings.fit.plot}
        outputs = {name: path for name, path in named.items() if path}
        require_distinct([*settings.files, *self._held_paths.values()], outputs)

    def of_window(self) -> Result:
        engine = load_saved(self._settings)[0]
        if engine.settings.is_series:
            raise SettingsError("the window of a model with --time or --key holds no plain targets to fit")
        predictor = engine.export("best")
        plan = self._plan(predictor.encoder, lambda: predictor.required, final=True)
        result = fit_rows([engine.window()], lambda: engine.columns, plan)
        result.counts = {"unlabelled": 0, "rejected": 0}  # the window holds neither
        note_columnless(result, predictor.encoder.vocabulary, of_files=False)
        return result

    def of_files(self) -> Result:
        settings, run = self._settings, self._settings.run
        model, searching = settings.model_over(None), settings.fit.degree == "auto"
        needs_knots = not all(model.knots.values())
        source = self._open(settings.files, model, again=searching or needs_knots, saved=bool(run.state))
        store = self._new_store(run.state) if run.state else None
        sinks = open_outputs(self._stack, settings, Start({}, True, resumed=False, overwrite=run.overwrite))
        model = _with_knots(model, source) if needs_knots else model

        def fit_at(degree: int) -> Result:
            return self._fit(Reading(source, Encoder(structs.replace(model, degree=degree))), final=False)

        degree, errors = choose_degree(fit_at) if searching else (model.degree, {})
        encoder = Encoder(structs.replace(model, degree=degree))
        review, engine = Review(encoder), Engine(encoder.settings) if store else None
        reading = Reading(source, encoder, sinks, review=review, engine=engine)
        result = self._fit(reading, final=True)
        result.counts, result.degree_errors = reading.left_out, errors
        result.warnings += review.warnings(result.fit.model)
        note_columnless(result, encoder.vocabulary, of_files=True)
        for notice in review.roles.take():
            log.info("%s", notice)
        if engine:
            if engine.columns.names != result.columns.names:
                raise SettingsError(
                    "--id or --label-delay kept some rows from the model, so the fit cannot be saved with it"
                )
            engine.adopt(result.fit)
            reading.loop.store = store  # only now, so that a fit that fails saves nothing
            reading.loop.commit()
            log.info("Saved the model in %s.", run.state)
        return result

    def _open(self, paths: list[str], model: ModelSettings, again: bool, saved: bool = False) -> Source:
        source = FileSource(paths, model, self._settings.input, {} if saved else None)
        self._stack.callback(source.close)
        return Rereadable(source, self._stack.enter_context(Spool[Batch]())) if again else source

    def _fit(self, reading: Reading, final: bool) -> Result:
        encoder = reading.encoder
        plan = self._plan(encoder, lambda: encoder.vocabulary.always_present(reading.labelled), final)
        return fit_rows(reading, lambda: without_rest(encoder.vocabulary), plan)

    def _plan(self, encoder: Encoder, required: Callable[[], Sequence[str]], final: bool) -> Plan:
        """How to fit rows of this encoder's columns: for the final answer, or only to judge a degree."""
        model, options = encoder.settings, self._settings.fit
        if not self._held:
            self._held = {name: self._open([path], model, True) for name, path in self._held_paths.items()}
        held_back = {}
        for name, source in self._held.items():
            if final or name == "validation":
                sinks: dict[str, Sink] = {"log": LoggedRejects("are left out too")} if final else {}
                held_back[name] = Reading(source, encoder, sinks, required)
        plan = Plan(model, None, options.holdout, held_back, not final, final and bool(options.plot))
        if final and (alpha := self._settings.descent_alpha):
            return replace(plan, settings=structs.replace(model, alpha=alpha), iterations=options.iterations)
        return plan

    def _new_store(self, path: str) -> FolderStore:
        store = self._stack.enter_context(closing(FolderStore(StateFolder(path))))
        if (saved := store.resume()) and saved.summary.events:
            raise SettingsError(
                f"{path} holds a model, which fit never replaces: give --state a new folder, "
                "or leave out FILE to fit that model's window"
            )
        return store
