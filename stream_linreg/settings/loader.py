"""Settings from a TOML file, then STREAM_LINREG_* variables, then flags; the later wins."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec

from stream_linreg.errors import SettingsError
from stream_linreg.settings.fields import PREFIX, Setting, settings_of
from stream_linreg.settings.fit import FitSettings
from stream_linreg.settings.http import TOKEN_VARIABLE, HttpSettings
from stream_linreg.settings.input import InputSettings
from stream_linreg.settings.kafka import (
    KEY_PASSWORD_VARIABLE,
    PASSWORD_VARIABLE,
    REGISTRY_PASSWORD_VARIABLE,
    KafkaSettings,
)
from stream_linreg.settings.local import LocalSettings
from stream_linreg.settings.model import ModelSettings
from stream_linreg.settings.run import RunSettings

S = TypeVar("S", bound=msgspec.Struct)

# A key of any of these is known to every command, so that one config file can serve them all.
GROUPS = (RunSettings, ModelSettings, InputSettings, KafkaSettings, HttpSettings, FitSettings, LocalSettings)

CONFIG_VARIABLE = PREFIX + "CONFIG"
SECRET_VARIABLES = (PASSWORD_VARIABLE, KEY_PASSWORD_VARIABLE, REGISTRY_PASSWORD_VARIABLE, TOKEN_VARIABLE)

# Kubernetes and Docker give these to every container that can see a service named stream-linreg[-*].
_SERVICE_LINK = re.compile(r".*_(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT(_\d+_\w+)?)")


@dataclass(frozen=True)
class Given:
    """The settings that the user gave, checked one by one, by key."""

    values: Mapping[str, Any]

    def of(self, group: type[msgspec.Struct]) -> dict[str, Any]:
        return {key: self.values[key] for key in group.__struct_encode_fields__ if key in self.values}

    def load(self, group: type[S], base: Mapping[str, Any] | None = None) -> S:
        """One group. What the user left out comes from `base`, such as a checkpoint's, then from defaults."""
        try:
            return msgspec.convert(Given(base or {}).of(group) | self.of(group), group)
        except msgspec.ValidationError as error:
            raise SettingsError(str(error)) from None


def gather(
    settings: Mapping[str, Setting],
    path: str | None,
    environment: Mapping[str, str],
    flags: Mapping[str, Any],
) -> Given:
    """Collect a command's `settings`. Keys and variables that belong to other commands are passed over."""
    values = {}
    if path := path or environment.get(CONFIG_VARIABLE):
        for written, value in _read_toml(path).items():
            key = written.replace("-", "_")
            if key not in settings:
                _require_known(key, _known_keys(), f"{path} has an unknown key {written!r}", value)
            elif settings[key].flag_only:
                raise SettingsError(_flag_only(settings[key]))
            else:
                values[key] = settings[key].convert(value, f"{written} in {path}")
    by_variable = {setting.variable: setting for setting in settings.values()}
    for name, text in environment.items():
        if not name.startswith(PREFIX) or not text:
            continue
        if setting := by_variable.get(name):
            if setting.flag_only:
                raise SettingsError(_flag_only(setting))
            values[setting.key] = setting.convert(text, name)
        elif not _SERVICE_LINK.fullmatch(name):
            known = [CONFIG_VARIABLE, *SECRET_VARIABLES, *(PREFIX + key.upper() for key in _known_keys())]
            _require_known(name, known, f"unknown variable {name}", text)
    for key, value in flags.items():
        values[key] = settings[key].convert(value, settings[key].flag)
    return Given(values)


def _read_toml(path: str) -> dict[str, Any]:
    import tomllib

    try:
        with open(path, "rb") as file:
            return tomllib.load(file)
    except OSError as error:
        raise SettingsError(f"cannot read the config file {path}: {error.strerror}") from None
    except ValueError as error:
        raise SettingsError(f"{path} is not valid TOML: {error}") from None


def _known_keys() -> set[str]:
    return {key for group in GROUPS for key in settings_of(group)}


def _flag_only(setting: Setting) -> str:
    return f"{setting.flag} is only a flag: as a lasting setting it would act again at every restart"


def _require_known(name: str, known: Iterable[str], complaint: str, value: Any) -> None:
    if name in known:
        return
    if re.search("password|token$", name.lower()):
        raise SettingsError(f"{complaint}; secrets go in {' or '.join(SECRET_VARIABLES)}, or a file")
    bare = {candidate.removeprefix(PREFIX): candidate for candidate in known}
    import difflib

    close = difflib.get_close_matches(name.removeprefix(PREFIX), bare, n=1)
    hint = f"did you mean {bare[close[0]]}?" if close else "see --help."
    if isinstance(value, dict):
        hint += " Settings go at the top level, outside any table."
    raise SettingsError(f"{complaint}; {hint}")
