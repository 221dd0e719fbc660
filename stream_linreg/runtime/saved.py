"""Between checkpoints and engines: which checkpoint a command starts from, and under which settings."""

import logging
import time

import msgspec

from stream_linreg.checkpoint.folder import StateFolder
from stream_linreg.checkpoint.format import Checkpoint, Summary
from stream_linreg.checkpoint.store import FolderStore, Store
from stream_linreg.engine import Engine
from stream_linreg.errors import SettingsError
from stream_linreg.files.journal import Cursor
from stream_linreg.ports import Outputs, Position
from stream_linreg.settings.model import FIXED_ON_RESUME, ModelSettings
from stream_linreg.settings.tree import Settings

log = logging.getLogger("stream_linreg")


def checkpoint_of(engine: Engine, position: Position, outputs: Outputs) -> Checkpoint:
    """It must be saved before the engine's next step."""
    summary = Summary(time.time(), engine.events, engine.learned, engine.rolling_r2)
    return Checkpoint(engine.snapshot(brief=True), position, outputs, summary)


def save_engine(engine: Engine, store: Store, position: Position, outputs: Outputs) -> None:
    store.save(checkpoint_of(engine, position, outputs), engine.describe("best"))


def saved_settings(checkpoint: Checkpoint) -> ModelSettings:
    return msgspec.convert(checkpoint.state.meta["settings"], ModelSettings)


def restore(checkpoint: Checkpoint, settings: Settings) -> Engine:
    return Engine.load(checkpoint.state, settings.model_over(checkpoint.state.meta["settings"]))


def load_saved(settings: Settings) -> tuple[Engine, int, Checkpoint]:
    """The model that --state and --from-checkpoint name, with its checkpoint and that one's number."""
    if settings.run.state is None:
        raise SettingsError("--state DIR is needed: the folder that `run --state` wrote")
    number, checkpoint = StateFolder(settings.run.state).load(settings.run.from_checkpoint)
    return restore(checkpoint, settings), number, checkpoint


def starting_point(store: FolderStore, settings: Settings) -> tuple[Checkpoint | None, bool]:
    """The checkpoint that a run goes on from, and whether it was made here and so is yet to be saved."""
    run, newest = settings.run, store.resume()
    if run.from_checkpoint is None:
        afresh = newest and not run.freeze and _afresh(newest, settings)
        return afresh or newest, bool(afresh)
    earlier = store.folder.load(run.from_checkpoint).checkpoint
    assert newest is not None
    fate = "will be read again" if run.replay else "is skipped"
    log.warning(
        "going back to the model of checkpoint %d; the input since then %s", run.from_checkpoint, fate
    )
    position = earlier.position if run.replay else newest.position
    return Checkpoint(earlier.state, position, newest.outputs, earlier.summary), True


def _afresh(saved: Checkpoint, settings: Settings) -> Checkpoint | None:
    """A checkpoint of no events, if the saved model has learned nothing and the command asks for another."""
    if saved.summary.learned or not saved.summary.events:
        return None
    old = Engine.load(saved.state)
    # Waiting events are worth keeping, so then only a setting that is given counts as a change.
    waits = old.labels.get("waiting") or old.labels.get("early")
    new = settings.model_over(saved.state.meta["settings"] if waits else None)
    if all(getattr(old.settings, name) == getattr(new, name) for name in (*FIXED_ON_RESUME, "id")):
        return None
    log.info("The saved model has learned nothing, so this one replaces it and reads the input again.")
    position = {"pipe": Cursor().encode()} if "pipe" in saved.position else {}
    outputs = {name: record | {"length": 0} for name, record in saved.outputs.items()}
    return checkpoint_of(Engine(settings.model_over(None)), position, outputs)
