"""`stream-linreg inspect`"""

import sys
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
        "position": saved.checkpoint.position,
        "settings": saved.checkpoint.state.meta["settings"],
        "checkpoints": [entry for kept in saved.folder.listing() if (entry := _describe(kept))],
    }
    if given.load(RunSettings).json:
        sys.stdout.buffer.write(json_line(report).encode())
    else:
        from stream_linreg.sinks.saved import print_saved

        print_saved(report, saved.engine.verdict(), sys.stdout)
    sys.stdout.flush()


def _describe(kept: "Kept") -> dict[str, Any] | None:
    summary = None if kept.set_aside else kept.summary()
    if not kept.path.exists():  # a daemon has just removed it
        return None
    entry = {"number": kept.number, "saved_at": datetime.fromtimestamp(kept.time, UTC)}
    if summary is None:
        return entry | {"damaged": True}
    return entry | {"events": summary.events, "learned": summary.learned, "r2": summary.r2}
