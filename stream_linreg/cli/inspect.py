"""`stream-linreg inspect`"""

import sys
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import click

from stream_linreg.cli.options import pick, with_settings
from stream_linreg.errors import SettingsError
from stream_linreg.report.text import json_line
from stream_linreg.settings.fields import settings_of
from stream_linreg.settings.kafka import KafkaSettings
from stream_linreg.settings.loader import Given
from stream_linreg.settings.run import RunSettings
from stream_linreg.settings.tree import Settings, resolve

if TYPE_CHECKING:
    from stream_linreg.checkpoint.folder import Kept


_CONNECTION = [key for key in settings_of(KafkaSettings) if key.startswith("kafka")]


@with_settings(
    pick(RunSettings, "state", "from_checkpoint", "json", "log_json"),
    pick(KafkaSettings, "group", *_CONNECTION),
)
@click.option("--term", "terms", multiple=True, metavar="NAME", help="Show only this term's weight.")
@click.option("--key", metavar="VALUE", help="Show this entity's own model and score.")
def inspect(given: Given, terms: tuple[str, ...], key: str | None) -> None:
    """Show a saved model, or that of a group of workers, with its metrics. Safe while they run."""
    settings = resolve(given, [])
    of_group = settings.kafka.kafka and not settings.run.state
    if key is not None:
        shown = _show_key(settings, key)
    else:
        shown = _show_group(settings, terms) if of_group else _show_folder(settings, terms)
    with suppress(BrokenPipeError):
        sys.stdout.buffer.write(shown.encode())
        sys.stdout.flush()


def _show_terms(settings: Settings, found: dict[str, Any]) -> str:
    if settings.run.json:
        return json_line(found)
    from stream_linreg.report.saved import draw_terms

    return draw_terms(found)


def _show_key(settings: Settings, key: str) -> str:
    from stream_linreg.runtime.saved import load_saved

    found = load_saved(settings)[0].forecaster().describe_key(key)
    if settings.run.json:
        return json_line(found)
    from stream_linreg.report.saved import draw_key

    return draw_key(found)


def _show_group(settings: Settings, terms: tuple[str, ...]) -> str:
    if settings.kafka.group is None:
        raise SettingsError("--kafka needs --group NAME, the group of the workers; or give --state DIR")
    from stream_linreg.kafka.group.view import read_group

    merged, predictor = read_group(settings.kafka)
    if terms:
        nothing = {"model": "group", "terms": dict.fromkeys(terms)}
        return _show_terms(settings, predictor.weights(terms) if predictor else nothing)
    report: dict[str, Any] = {"final": True, **merged, "events_per_s": None}
    if settings.run.json:
        return json_line(report)
    from stream_linreg.report.saved import draw_group

    return draw_group(settings.kafka.group, report)


def _show_folder(settings: Settings, terms: tuple[str, ...]) -> str:
    from stream_linreg.checkpoint.folder import StateFolder
    from stream_linreg.runtime.saved import load_saved

    engine, number, checkpoint = load_saved(settings)
    if terms:
        return _show_terms(settings, engine.export("best").weights(terms))
    listing = StateFolder(str(settings.run.state)).listing()
    report = {
        "final": True,
        **engine.report(),
        "events_per_s": None,
        "checkpoint": number,
        "position": _readable(checkpoint.position),
        "settings": checkpoint.state.meta["settings"],
        "checkpoints": [entry for kept in listing if (entry := _describe(kept))],
    }
    if settings.run.json:
        return json_line(report)
    from stream_linreg.report.saved import draw_saved

    return draw_saved(report, engine.verdict())


def _readable(position: dict[str, Any]) -> dict[str, Any]:
    from stream_linreg.files.ledger import Bookmark

    marks = map(Bookmark.decode, position.get("files", ()))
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
