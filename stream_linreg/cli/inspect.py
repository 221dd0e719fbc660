"""`stream-linreg inspect`"""

import sys
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from stream_linreg.cli.logs import announce_compiling
from stream_linreg.cli.options import pick, with_settings
from stream_linreg.config.loader import Given
from stream_linreg.config.run import RunSettings
from stream_linreg.sinks.text import json_line

if TYPE_CHECKING:
    from stream_linreg.checkpoint.folder import Kept


@with_settings(pick(RunSettings, "state", "from_checkpoint", "json", "log_json"))
def inspect(given: Given) -> None:
    """Show a saved model, its metrics, position and checkpoints. Safe beside a running daemon."""
    announce_compiling()
    from stream_linreg.daemon.saved import load_saved

    saved = load_saved(given)
    report = {
        "final": True,
        **saved.engine.report(),
        "events_per_s": None,
        "checkpoint": saved.number,
        "position": _readable(saved.checkpoint.position),
        "settings": saved.checkpoint.state.meta["settings"],
        "checkpoints": [entry for kept in saved.folder.listing() if (entry := _describe(kept))],
    }
    if given.load(RunSettings).json:
        shown = json_line(report)
    else:
        from stream_linreg.sinks.saved import draw_saved

        shown = draw_saved(report, saved.engine.verdict())
    with suppress(BrokenPipeError):
        sys.stdout.buffer.write(shown.encode())
        sys.stdout.flush()


def _readable(position: dict[str, Any]) -> dict[str, Any]:
    from stream_linreg.sources.ledger import Mark

    marks = map(Mark.decode, position.get("files", ()))
    files = [{"events": mark.events, "bytes": mark.length} for mark in marks]
    return position | {"files": files} if files else position


def _describe(kept: "Kept") -> dict[str, Any] | None:
    summary = None if kept.set_aside else kept.summary()
    if not kept.path.exists():  # a daemon has just removed it
        return None
    entry = {"number": kept.number, "saved_at": datetime.fromtimestamp(kept.time, UTC)}
    if summary is None:
        return entry | {"damaged": True}
    return entry | {"events": summary.events, "learned": summary.learned, "r2": summary.r2}
