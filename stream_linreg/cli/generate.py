"""`stream-linreg generate`"""

import sys
from typing import Literal

import click

from stream_linreg import limits
from stream_linreg.cli.options import Count, Number

seed_option = click.option(
    "--seed", type=Count(0), default=0, metavar="N", help="The same seed gives the same events."
)


scene_option = click.option(
    "--scene",
    type=click.Choice(["regression", "forecast"]),
    default="regression",
    help="forecast is 40 shops' daily sales.",
)


@click.command(context_settings={"show_default": True})
@click.option("-n", "--events", "count", type=Count(0), metavar="N", help="Events; no end if left out.")
@click.option(
    "--features",
    type=Count(1, limits.MAX_FIELDS - 1),
    default=5,
    metavar="N",
    help="Features x0, x1 and so on.",
)
@seed_option
@scene_option
@click.option(
    "--format", "form", type=click.Choice(["jsonl", "csv"]), default="jsonl", help="CSV has a header."
)
@click.option("--rate", type=Number(0.001), metavar="X", help="Events a second; else as fast as possible.")
@click.option("--noise", type=Number(0, 1e9), default=1.0, metavar="X", help="Deviation of y's noise.")
@click.option("--drift", is_flag=True, help="Move every slope to another, and back.")
@click.option(
    "--drift-events",
    type=Count(1),
    default=100_000,
    metavar="N",
    help="Events that --drift takes each way.",
)
def generate(
    count: int | None,
    features: int,
    seed: int,
    scene: str,
    form: Literal["jsonl", "csv"],
    rate: float | None,
    noise: float,
    drift: bool,
    drift_events: int,
) -> None:
    """Write synthetic events to stdout: y = 5 + Σ slope·x + noise, with standard normal x."""
    from stream_linreg.synthetic.shops import ShopStream
    from stream_linreg.synthetic.stream import SyntheticStream, random_recipe

    recipe = random_recipe(features, seed, noise, drift_events if drift else None)
    stream = (
        ShopStream(seed, form, count, rate)
        if scene == "forecast"
        else SyntheticStream(recipe, seed, form, count, rate)
    )
    out = sys.stdout.buffer
    try:
        out.write(stream.header.encode())
        while not stream.finished:
            if lines := stream.take(timeout=1):
                out.write(lines.data[lines.starts[0] : lines.ends[-1] + 1].data)
                out.flush()
    except BrokenPipeError:
        pass
