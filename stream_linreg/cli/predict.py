"""`stream-linreg predict`"""

from contextlib import suppress

from stream_linreg.cli.options import input_files, pick, with_settings
from stream_linreg.settings.input import InputSettings
from stream_linreg.settings.loader import Given
from stream_linreg.settings.local import LocalSettings
from stream_linreg.settings.model import ModelSettings
from stream_linreg.settings.run import RunSettings
from stream_linreg.settings.tree import resolve


@with_settings(
    pick(RunSettings, "state", "from_checkpoint", "serve", "log_json"),
    LocalSettings,
    pick(ModelSettings, "id", "rename", "missing", "interval", "quantiles", "explain", "time_format"),
    pick(InputSettings, "format", "columns", "encoding", "delimiter", "decimal", "unwrap"),
)
@input_files
def predict(given: Given, files: list[str]) -> None:
    """Write a saved model's predictions to stdout. Learns nothing."""
    settings = resolve(given, files or ["-"])
    from stream_linreg.runtime.predicting import predict_files

    with suppress(BrokenPipeError):
        predict_files(settings)
