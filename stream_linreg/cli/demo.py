"""`stream-linreg demo`"""

import logging
import sys

import click

from stream_linreg.cli.generate import scene_option, seed_option
from stream_linreg.cli.options import Count, Number, pick, with_settings
from stream_linreg.runtime.signals import Stop
from stream_linreg.settings.http import HttpSettings
from stream_linreg.settings.loader import Given
from stream_linreg.settings.model import ModelSettings
from stream_linreg.settings.run import RunSettings
from stream_linreg.settings.tree import resolve

log = logging.getLogger("stream_linreg")

_EVENTS = 60_000
_BRISK_RATE = 20_000  # well within river's speed
_ENDLESS_RATE = 1_000
_REDRAW_SECONDS = 0.1
_OPENINGS = {
    "regression": "Made-up flat prices, paced for watching. Buyers' tastes drift as it runs. "
    "For time and keys, see --scene forecast.",
    "forecast": "Made-up sales of 40 shops, each forecast a week ahead, as by "
    "run --target sales --time day --key store --horizon 7d.",
}


# No --state: a variable meant for the real daemon must not mix made-up flats into its model.
@with_settings(
    pick(RunSettings, "report_every", "json", "log_json"),
    pick(ModelSettings, "alpha", "batch_size", "model", "window", "refit_every", "rolling", "baseline"),
    HttpSettings,
    baseline="river",
    window=5000,  # short, so that the refit too can follow the drift
    refit_every=1000,
)
@click.option(
    "-n",
    "--events",
    "count",
    type=Count(1),
    metavar="N",
    help=f"Events ({_EVENTS}; no end with --http).",
)
@click.option("--endless", is_flag=True, help="Go on slowly until stopped.")
@click.option("--rate", type=Number(0.001), metavar="X", help="Events a second.")
@seed_option
@scene_option
def demo(given: Given, count: int | None, endless: bool, rate: float | None, seed: int, scene: str) -> None:
    """Watch SGD, the ridge refit and river learn a built-in stream that drifts, or watch a forecast."""
    stop = Stop().on_signals()
    from stream_linreg.runtime.assemble import open_daemon
    from stream_linreg.serve import served
    from stream_linreg.synthetic.demo import FLATS, DemoSource
    from stream_linreg.synthetic.shops import SETTINGS

    drawn = sys.stdout.isatty() and not given.values.get("json")
    defaults = {"target": FLATS.target, "report_every": _REDRAW_SECONDS if drawn else 1.0}
    shops = SETTINGS | {"baseline": "off"} if scene == "forecast" else {}
    settings = resolve(Given({**defaults, **given.values, **shops}), [])
    endless = endless or (count is None and settings.http.http is not None)
    count = None if endless else count or _EVENTS
    pace = rate or (_ENDLESS_RATE if endless else _BRISK_RATE)
    opening = open_daemon(
        settings, stop, lambda _, model, __: DemoSource(model, seed, count, pace), for_people=True
    )
    with served(settings, opening) as daemon:
        log.info("%s", _OPENINGS[scene])
        daemon.run()
        if scene == "forecast" and daemon.engine.report()["time"]["step"]:
            week = next(daemon.engine.forecaster().forecast(key="s01"))
            log.info(
                "Next week at s01: %s.", ", ".join(f"{line['time']} {line['y_pred']:,.0f}" for line in week)
            )
