"""Which settings a saved model can go on under."""

from msgspec import structs

from stream_linreg.errors import SettingsError
from stream_linreg.settings.model import FIXED_ON_RESUME, ModelSettings, first_difference


def check_settings(saved: ModelSettings, settings: ModelSettings, fields: list[str]) -> None:
    if name := first_difference(structs.asdict(saved), structs.asdict(settings), FIXED_ON_RESUME):
        raise SettingsError(
            f"the saved model has {name.replace('_', '-')} = {getattr(saved, name)!r}, which cannot "
            f"change to {getattr(settings, name)!r}: leave the setting out, or use a new --state folder"
        )
    if saved.loss != settings.loss and "poisson" in (saved.loss, settings.loss):
        raise SettingsError(
            f"the saved model has loss = {saved.loss!r}, which cannot change to {settings.loss!r}, since "
            "only poisson has a log link: leave the setting out, or use a new --state folder"
        )
    for old, _, _ in (pair.partition("=") for pair in set(settings.rename) - set(saved.rename)):
        if fields and old not in fields:
            raise SettingsError(f"--rename: the model has no field {old!r}; it has {', '.join(fields[:20])}")
    if saved.id and not settings.id:
        raise SettingsError("the saved model joins late labels by --id, which cannot be turned off")
