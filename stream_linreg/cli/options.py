"""Commands' flags, generated from the settings groups.

@with_settings(InputSettings, pick(RunSettings, "state", "json"))
@input_files
def count(given: Given, files: list[str]) -> None:
    settings = resolve(given, files)
"""

import dataclasses
import functools
import math
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import click
from msgspec.inspect import BoolType, DictType, FloatType, IntType, StrType, VarTupleType

from stream_linreg.cli.logs import log_as_json
from stream_linreg.settings.fields import Group, Setting, settings_of, split_names
from stream_linreg.settings.loader import Given, gather

input_files = click.argument(
    "files", nargs=-1, metavar="[FILE]...", callback=lambda _, __, paths: list(paths)
)

_PLACEHOLDERS: dict[Any, str] = {VarTupleType: "A,B", IntType: "N", FloatType: "X", StrType: "TEXT"}


class Picked(NamedTuple):
    group: Group
    keys: tuple[str, ...]


def pick(group: Group, *keys: str) -> Picked:
    """Only these settings of a group."""
    return Picked(group, keys)


class _Flag(click.Option):
    """Defaults to None and takes text: `Setting.convert` checks it as it does a variable."""

    def __init__(self, setting: Setting, section: str) -> None:
        self.key, self.section = setting.key, section
        name = f"set_{setting.key}"  # with a prefix, since `lambda` cannot name a parameter
        if setting.takes(BoolType):
            flags = f"{setting.flag}/--no-{setting.flag[2:]}" if setting.default else setting.flag
            super().__init__([name, flags], is_flag=True, default=None, help=setting.help)
            return
        notes = [setting.help]
        placeholder = next((text for kind, text in _PLACEHOLDERS.items() if setting.takes(kind)), None)
        if setting.default not in (None, ()):
            notes.append(f"Default: {str(setting.default).removesuffix('.0')}.")
        if placeholder is None:
            notes.append(f"One of: {' | '.join(setting.choices)}")
        super().__init__(
            [name, setting.flag],
            metavar=setting.placeholder or placeholder or "NAME",
            multiple=setting.takes(VarTupleType),
            help=" ".join(notes),
            callback=_refuse_a_flag_as_value,
        )


def _refuse_a_flag_as_value(ctx: click.Context, option: click.Parameter, value: Any) -> Any:
    for text in value if isinstance(value, tuple) else [value or ""]:
        if text[:2] == "--" and any(
            text in (*each.opts, *each.secondary_opts) for each in ctx.command.params
        ):
            raise click.UsageError(f"{option.opts[0]} needs a value before {text}.", ctx)
    return value


class _SectionedCommand(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and (record := option.get_help_record(ctx)):
                sections.setdefault(getattr(option, "section", "Options"), []).append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)


def with_settings(*groups: Group | Picked, **defaults: Any) -> Callable[[Callable[..., None]], click.Command]:
    """Give a command `--config` and a flag for each setting. Its first parameter receives the `Given`.

    `defaults` are the command's own, in place of the groups'.
    """
    picks = [each if isinstance(each, Picked) else pick(each, *settings_of(each)) for each in groups]
    settings = {key: settings_of(group)[key] for group, keys in picks for key in keys}
    settings |= {key: dataclasses.replace(settings[key], default=value) for key, value in defaults.items()}
    sections = {key: group.__name__.removesuffix("Settings") for group, keys in picks for key in keys}
    flagged = [_Flag(each, sections[key]) for key, each in settings.items() if not each.takes(DictType)]

    def decorate(function: Callable[..., None]) -> click.Command:
        @click.option("--config", metavar="FILE", help="TOML file of settings.")
        @functools.wraps(function)
        def run(config: str | None, **arguments: Any) -> None:
            flags = {flag.key: arguments.pop(str(flag.name)) for flag in flagged}
            log_as_json(bool(flags.get("log_json")))
            given = gather(settings, config, os.environ, _passed(flags))
            log_as_json(bool(given.values.get("log_json")))
            function(Given({**defaults, **given.values}), **arguments)

        command = click.command(cls=_SectionedCommand)(run)
        command.params += flagged
        return command

    return decorate


class Number(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        return number if math.isfinite(number) else self.fail(f"{value} is not a finite number.", param, ctx)


class Count(click.IntRange):
    """A whole number, which may be written as `1e6`, as a setting's may."""

    name = "whole number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if isinstance(value, str) and not value.isdecimal():  # a float would round a long seed
            with suppress(ValueError):
                value = int(number) if (number := float(value)).is_integer() else value
        return super().convert(value, param, ctx)


def _passed(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags that were on the command line. A repeated list flag adds to its list."""
    return {
        key: [name for text in value for name in split_names(text)] if isinstance(value, tuple) else value
        for key, value in flags.items()
        if value not in (None, ())
    }
