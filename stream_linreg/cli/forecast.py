"""`stream-linreg forecast`"""

from contextlib import suppress

import click

from stream_linreg.cli.options import Count, pick, with_settings
from stream_linreg.settings.loader import Given
from stream_linreg.settings.run import RunSettings
from stream_linreg.settings.tree import resolve


@with_settings(pick(RunSettings, "state", "from_checkpoint", "log_json"))
@click.option(
    "--steps", type=Count(1), metavar="N", help="Steps ahead. By default, those within the horizon."
)
@click.option("--key", metavar="VALUE", help="Only this entity.")
def forecast(given: Given, steps: int | None, key: str | None) -> None:
    """Write a saved model's forecasts for the steps after each key's last.

    Features count as missing. To give them, pass future rows to `predict`.
    """
    settings = resolve(given, [])
    from stream_linreg.runtime.forecasting import write_forecasts

    with suppress(BrokenPipeError):
        write_forecasts(settings, steps, key)
