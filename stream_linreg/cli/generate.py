"""`stream-linreg generate`"""

import signal
import sys
from typing import Annotated, Literal

import typer

from stream_linreg import limits
from stream_linreg.cli.logs import announce_compiling

Seed = Annotated[int, typer.Option(min=0, metavar="N", help="The same seed gives the same events.")]


def generate(
    count: Annotated[
        int | None, typer.Option("-n", "--events", min=0, metavar="N", help="Events; no end if left out.")
    ] = None,
    features: Annotated[
        int, typer.Option(min=1, max=limits.MAX_FIELDS - 1, metavar="N", help="Features x0, x1 and so on.")
    ] = 5,
    seed: Seed = 0,
    form: Annotated[Literal["jsonl", "csv"], typer.Option("--format", help="CSV has a header.")] = "jsonl",
    rate: Annotated[
        float | None, typer.Option(min=0.001, metavar="X", help="Events a second; else as fast as possible.")
    ] = None,
    noise: Annotated[float, typer.Option(min=0, max=1e9, metavar="X", help="Deviation of y's noise.")] = 1.0,
    drift: Annotated[bool, typer.Option("--drift", help="Move every slope to another, and back.")] = False,
    drift_events: Annotated[
        int, typer.Option(min=1, metavar="N", help="Events that --drift takes each way.")
    ] = 100_000,
) -> None:
    """Write synthetic events to stdout: y = 5 + Σ slope·x + noise, with standard normal x."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    announce_compiling()
    from stream_linreg.synthetic.stream import SyntheticStream, random_recipe

    recipe = random_recipe(features, seed, noise, drift_events if drift else None)
    stream = SyntheticStream(recipe, seed, form, count, rate)
    out = sys.stdout.buffer
    try:
        out.write(stream.header.encode())
        while not stream.finished:
            if lines := stream.take(timeout=1):
                out.write(lines.data[lines.starts[0] : lines.ends[-1] + 1].data)
                out.flush()
    except BrokenPipeError:
        pass
