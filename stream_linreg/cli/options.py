"""Commands' flags, generated from the settings groups.

@with_settings(InputSettings, pick(RunSettings, "state", "json"))
def count(given: Given, files: Files = None) -> None:
    input_settings = given.load(InputSettings)
"""

import inspect
import os
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import typer
from msgspec.inspect import BoolType, DictType, FloatType, IntType, StrType, VarTupleType

from stream_linreg.cli.logs import log_as_json
from stream_linreg.config.fields import Group, Setting, settings_of, split_names
from stream_linreg.config.loader import gather

Command = Callable[..., None]
Files = Annotated[
    list[str] | None,
    typer.Argument(metavar="FILE", help="JSON Lines or CSV, maybe gzipped; - or none is stdin."),
]

_PLACEHOLDERS: dict[Any, str] = {VarTupleType: "A,B", IntType: "N", FloatType: "X", StrType: "TEXT"}


class Picked(NamedTuple):
    group: Group
    keys: tuple[str, ...]


def pick(group: Group, *keys: str) -> Picked:
    """Only these settings of a group."""
    return Picked(group, keys)


def with_settings(*groups: Group | Picked) -> Callable[[Command], Command]:
    """Give a command `--config` and a flag for each setting. Its first parameter receives the `Given`."""
    picks = [each if isinstance(each, Picked) else pick(each, *settings_of(each)) for each in groups]
    settings = {key: settings_of(group)[key] for group, keys in picks for key in keys}
    panels = {key: group.__name__.removesuffix("Settings") for group, keys in picks for key in keys}
    # Tables have no flag. Parameters take a prefix, since `lambda` cannot name one.
    flagged = {f"set_{key}": setting for key, setting in settings.items() if not setting.takes(DictType)}

    def decorate(function: Command) -> Command:
        def command(config: str | None, **arguments: Any) -> None:
            flags = {setting.key: arguments.pop(name) for name, setting in flagged.items()}
            log_as_json(bool(flags.get("log_json")))
            given = gather(settings, config, os.environ, _passed(flags))
            log_as_json(bool(given.values.get("log_json")))
            function(given, **arguments)

        config = typer.Option(None, "--config", metavar="FILE", help="TOML file of settings.")
        parameters = [
            *list(inspect.signature(function).parameters.values())[1:],
            _keyword("config", str, config),
            *(_flag(name, setting, panels[setting.key]) for name, setting in flagged.items()),
        ]
        command.__doc__ = function.__doc__
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        return command

    return decorate


def _passed(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags that were on the command line. A repeated list flag adds to its list."""
    return {
        key: [name for text in value for name in split_names(text)] if isinstance(value, list) else value
        for key, value in flags.items()
        if value is not None
    }


def _keyword(name: str, kind: Any, option: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=option, annotation=kind | None)


def _flag(name: str, setting: Setting, panel: str) -> inspect.Parameter:
    """Flags default to None and take text: `Setting.convert` checks them as it does variables."""
    shared: dict[str, Any] = {"rich_help_panel": panel, "show_default": False}
    if setting.takes(BoolType):
        names = f"{setting.flag}/--no-{setting.flag[2:]}" if setting.default else setting.flag
        return _keyword(name, bool, typer.Option(None, names, metavar=" ", help=setting.help, **shared))
    notes = [setting.help]
    placeholder = next((text for kind, text in _PLACEHOLDERS.items() if setting.takes(kind)), None)
    if setting.default not in (None, ()):
        notes.append(f"Default: {str(setting.default).removesuffix('.0')}.")
    if placeholder is None:
        notes.append(f"One of: {' | '.join(setting.choices)}")
    option = typer.Option(
        None,
        setting.flag,
        metavar=setting.placeholder or placeholder or "NAME",
        help=" ".join(notes),
        **shared,
    )
    return _keyword(name, list[str] if setting.takes(VarTupleType) else str, option)
