"""The files that predictions and rejects go to, and their rotation."""

import signal
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from stream_linreg import limits
from stream_linreg.checkpoint.folder import StateFolder
from stream_linreg.errors import SettingsError
from stream_linreg.files.behind import BehindSink
from stream_linreg.files.rejects import RejectsFiles
from stream_linreg.files.sink import PREDICTIONS, REJECTS, SCORED, FileSink, Start, open_lines
from stream_linreg.ports import Sink
from stream_linreg.report.logged import LoggedRejects
from stream_linreg.runtime.loop import Loop
from stream_linreg.settings.run import RunSettings
from stream_linreg.settings.tree import Settings


def output_paths(run: RunSettings) -> dict[str, str]:
    folder = StateFolder(run.state) if run.state else None
    rejects = run.rejects or (str(folder.rejects) if folder else None)
    named = (PREDICTIONS, run.predictions), (SCORED, run.scored), (REJECTS, rejects)
    paths = {kind.name: path for kind, path in named if path}
    for name, path in paths.items():
        if folder and folder.owns(Path(path)):
            raise SettingsError(f"{name} cannot go to {path}, which belongs to the state folder")
    return paths


def open_outputs(stack: ExitStack, settings: Settings, start: Start) -> dict[str, Sink]:
    paths, sinks = output_paths(settings.run), dict[str, Sink]()
    for kind in (PREDICTIONS, SCORED, REJECTS):
        if path := paths.get(kind.name):
            in_state_folder = kind is REJECTS and not settings.run.rejects
            is_long = kind is SCORED or (kind is PREDICTIONS and settings.model_overrides.get("explain"))
            lines = (
                RejectsFiles(Path(path), start, limits.MAX_REJECTS_BYTES)
                if in_state_folder
                else open_lines(kind, path, start, BehindSink if is_long else FileSink)
            )
            sinks[kind.name] = stack.enter_context(closing(lines))
    kept_in = settings.kafka.rejects_topic or paths.get(REJECTS.name)
    fate = f"go to {kept_in}" if kept_in else "are only counted; --rejects FILE keeps them"
    return sinks | {"log": LoggedRejects(fate)}


class Rotation:
    """Until it is closed, takes SIGHUP as a request to open output files again, after they were renamed."""

    def __init__(self) -> None:
        self._requested = False
        self._handler = signal.signal(signal.SIGHUP, lambda *_: setattr(self, "_requested", True))

    def follow(self, loop: Loop[Any]) -> None:
        """If asked, move to new files between two checkpoints, so that no crash can leave lines in both."""
        if not self._requested or (loop.store and not loop.may_commit):
            return
        self._requested = False
        files = [sink for sink in loop.sinks.values() if isinstance(sink, FileSink)]
        if renamed := [sink for sink in files if sink.was_renamed()]:
            loop.commit()
            for sink in renamed:
                sink.reopen()
            loop.commit()

    def close(self) -> None:
        signal.signal(signal.SIGHUP, self._handler)
