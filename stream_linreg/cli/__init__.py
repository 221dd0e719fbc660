"""The command line: one module a command, each of which parses and prints.

A command's module imports NumPy, numba and the like inside the command, so that `--help` is quick.
"""

import importlib
import logging
import os
import sys
from contextlib import suppress
from typing import NoReturn

import typer

from stream_linreg.cli.logs import start_logging
from stream_linreg.errors import SettingsError, StreamLinregError

# Each is the function of that name in the module of that name.
COMMANDS = ("run", "demo", "generate", "inspect", "predict", "fit")

# More BLAS threads would compete with decoding, and change the last bits of a refit.
_BLAS_THREADS = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")

log = logging.getLogger("stream_linreg")


def main() -> NoReturn:
    os.environ.update(dict.fromkeys(_BLAS_THREADS, "1"))
    start_logging()
    status = _exit_status(sys.argv[1:])
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    # Every file is closed by now. Tearing down LLVM would take longer than a small job does.
    os._exit(status)


def build_app(names: tuple[str, ...] = COMMANDS) -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_root)
    for name in names:
        app.command(name)(getattr(importlib.import_module(f"{__name__}.{name}"), name))
    return app


def _show_version(asked: bool) -> None:
    if asked:
        print("stream-linreg", importlib.import_module("importlib.metadata").version("stream-linreg"))
        raise typer.Exit


def _root(
    version: bool = typer.Option(
        False, "--version", callback=_show_version, metavar=" ", help="Show the version."
    ),
) -> None:
    """Streaming linear regression from files, pipes or Kafka. Start with `stream-linreg demo`."""


def _exit_status(arguments: list[str]) -> int:
    named = tuple(name for name in arguments[:1] if name in COMMANDS)
    try:
        build_app(named or COMMANDS)(arguments, prog_name="stream-linreg")
    except SystemExit as leaving:
        return int(leaving.code or 0)
    except StreamLinregError as error:
        log.error("%s", error)
        return 2 if isinstance(error, SettingsError) else 1
    except OSError as error:
        log.error("%s", f"{error.filename}: {error.strerror}" if error.filename else error)
        return 1
    return 0
