"""From settings to a daemon that is ready to run. All is checked before any file is changed."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager

from stream_linreg import limits
from stream_linreg.checkpoint.folder import StateFolder
from stream_linreg.checkpoint.store import FolderStore
from stream_linreg.engine import Engine
from stream_linreg.errors import SettingsError
from stream_linreg.files.journal import Journal
from stream_linreg.files.sink import Start, require_distinct
from stream_linreg.files.source import FileSource
from stream_linreg.ports import Position, Source
from stream_linreg.report.reports import open_reporter
from stream_linreg.runtime.daemon import Daemon
from stream_linreg.runtime.learning import Learning
from stream_linreg.runtime.loop import POLL_SECONDS, Loop
from stream_linreg.runtime.outputs import Rotation, open_outputs, output_paths
from stream_linreg.runtime.saved import restore, saved_settings, starting_point
from stream_linreg.runtime.signals import Stop
from stream_linreg.runtime.usable import UsableInput
from stream_linreg.settings.model import KEY_AS_ID, ModelSettings
from stream_linreg.settings.tree import Settings

log = logging.getLogger("stream_linreg")

OpenSource = Callable[[Settings, ModelSettings, Position], Source]


def open_input(settings: Settings, model: ModelSettings, position: Position) -> Source:
    """Kafka's topics, the files or stdin."""
    if settings.kafka.topic:
        from stream_linreg.kafka.source import KafkaSource

        return KafkaSource(settings.kafka, model, settings.input, position)
    if settings.model_overrides.get("id") == KEY_AS_ID:  # change data gives it to a saved model unasked
        raise SettingsError(f"--id {KEY_AS_ID} is the key of a Kafka record; for files, give --id a field")
    journal = StateFolder(settings.run.state).journal if settings.run.state else None
    return FileSource(settings.files, model, settings.input, position, cores_taken=1, journal=journal)


@contextmanager
def open_daemon(
    settings: Settings, stop: Stop, open_source: OpenSource = open_input, for_people: bool = False
) -> Iterator[Daemon]:
    run, worker = settings.run, None
    with ExitStack() as stack:
        if settings.kafka.worker:
            from stream_linreg.runtime.worker import Worker

            worker = Worker(stack, settings, stop)
        loop = worker.loop if worker else _open_loop(stack, settings, stop, open_source)
        reporter = open_reporter(
            run.json, "-" in (run.predictions, run.scored, run.rejects), "-" in settings.files, for_people
        )
        yield Daemon(loop, run, stack.enter_context(closing(reporter)), stop, worker)


def _open_loop(stack: ExitStack, settings: Settings, stop: Stop, open_source: OpenSource) -> Loop[Learning]:
    run, paths = settings.run, output_paths(settings.run)
    require_distinct(settings.files, paths)
    rotation = stack.enter_context(closing(Rotation())) if paths else None
    store = stack.enter_context(closing(FolderStore(StateFolder(run.state)))) if run.state else None
    saved, is_new = starting_point(store, settings) if store else (None, False)
    # A checkpoint of no events only holds a position and outputs: it binds no setting.
    resumed = saved if saved and saved.summary.events else None
    if run.freeze and not resumed:
        raise SettingsError(f"--freeze needs a model, and {run.state} has none yet")
    engine = restore(resumed, settings) if resumed else Engine(settings.model_over(None))
    model, position = engine.settings, saved.position if saved else {}
    if store:
        store.other_positions = position

    source = stack.enter_context(closing(open_source(settings, model, position)))
    start = Start(saved.outputs if saved else {}, source.replayable, resumed is not None, run.overwrite)
    sinks = open_outputs(stack, settings, start)
    if topics := settings.kafka.output_topics:
        from stream_linreg.kafka.outbox import Outbox
        from stream_linreg.kafka.sink import topic_sinks

        outbox = stack.enter_context(closing(Outbox(settings.kafka, lambda: stop.requested, topics)))
        sinks |= topic_sinks(settings.kafka, outbox)
    target = None if model.id or run.freeze else model.target
    usable = UsableInput(target, fresh=not resumed, finite=source.status().total_bytes is not None)
    loop = Loop(source, Learning(engine, settings), sinks, usable, store, stop)
    if rotation:
        loop.every(POLL_SECONDS, lambda: rotation.follow(loop))
    if journal := source.journal if isinstance(source, FileSource) else None:
        loop.every(POLL_SECONDS, lambda: _bound_journal(loop, journal))

    if resumed:
        log.info("Resuming from %s at %s events.", run.state, f"{engine.events:,}")
        loop.checkpointed_at = resumed.summary.saved_at
        loop.stage.unsaved = model != saved_settings(resumed)
    # Outputs and the journal are on record before their first byte, so that a crash can be undone.
    if store and (is_new or (journal and "pipe" not in position) or loop.sync_sinks() != start.saved):
        loop.commit()
    elif store and resumed:
        store.publish(engine.describe("best"))  # a crash may have left model.json out of date
    return loop


def _bound_journal(loop: Loop[Learning], journal: Journal) -> None:
    # Until something is learned the run may yet fail, and then the position must not have moved.
    if journal.unsaved_bytes > limits.MAX_UNSAVED_PIPE_BYTES and loop.stage.engine.learned:
        loop.commit()
