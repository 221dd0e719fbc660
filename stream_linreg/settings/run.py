"""Settings of one run: its checkpoints and outputs. They are not saved with the model."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from stream_linreg.errors import SettingsError
from stream_linreg.settings.model import Serve
from stream_linreg.settings.spans import SPAN

Seconds = Annotated[float, Meta(gt=0, le=1e9)]
DIR, FILE = ({"placeholder": name} for name in ("DIR", "FILE"))

# Left in a service's config file or environment, these would act again at every restart.
ONCE = {"flag_only": True}


class RunSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    state: Annotated[
        str | None, Meta(description="Folder that holds the model's checkpoints.", extra=DIR)
    ] = None
    checkpoint_every: Annotated[Seconds, Meta(description="Time between checkpoints.", extra=SPAN)] = 5.0
    from_checkpoint: Annotated[
        Annotated[int, Meta(ge=1)] | None,
        Meta(description="Use this earlier checkpoint's model; a run keeps its position.", extra=ONCE),
    ] = None
    replay: Annotated[
        bool, Meta(description="With --from-checkpoint, go back to its position too.", extra=ONCE)
    ] = False
    freeze: Annotated[bool, Meta(description="Predict and score without learning.")] = False

    serve: Annotated[
        Literal[Serve, "group"] | None,
        Meta(
            description="The model whose predictions go out. By default sgd in a run, but best for an event "
            "that is never scored, and best in predict."
        ),
    ] = None
    predictions: Annotated[str | None, Meta(description="File for predictions; - is stdout.", extra=FILE)] = (
        None
    )
    rejects: Annotated[
        str | None,
        Meta(description="File for rejected events (rejects.jsonl in the state folder).", extra=FILE),
    ] = None
    overwrite: Annotated[
        bool, Meta(description="Let a new model replace an earlier predictions or rejects file.")
    ] = False
    report_every: Annotated[
        Seconds | None, Meta(description="Time between reports (1s on a terminal, else 10s).", extra=SPAN)
    ] = None
    json: Annotated[bool, Meta(description="Print JSON, even on a terminal.")] = False
    log_json: Annotated[bool, Meta(description="Write the messages on stderr as JSON Lines.")] = False

    def __post_init__(self) -> None:
        if self.replay and self.from_checkpoint is None:
            raise SettingsError("--replay needs --from-checkpoint; `inspect` lists the kept checkpoints")
        if self.state is None and (self.freeze or self.from_checkpoint is not None):
            raise SettingsError(f"{'--freeze' if self.freeze else '--from-checkpoint'} needs --state DIR")
        if self.predictions == self.rejects == "-":
            raise SettingsError("--predictions and --rejects cannot both go to stdout")

    @property
    def own_serve(self) -> Serve | None:
        """Which of this process's models predicts. Under `group`, only until the group has one."""
        return "best" if self.serve == "group" else self.serve
