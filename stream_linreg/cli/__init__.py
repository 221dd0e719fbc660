"""The command line: one module a command, each of which parses and prints.

A command's module imports NumPy, LLVM and the like inside the command, so that `--help` is quick.
"""

import importlib
import io
import logging
import os
import signal
import sys
from contextlib import suppress
from typing import NoReturn

import click

from stream_linreg.cli.logs import start_logging
from stream_linreg.errors import SettingsError, StreamLinregError

# Each is the command of that name in the module of that name.
COMMANDS = ("run", "demo", "generate", "inspect", "predict", "forecast", "fit")

# More BLAS threads would compete with decoding, and change the last bits of a refit.
_BLAS_THREADS = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")

log = logging.getLogger("stream_linreg")


def main() -> NoReturn:
    # Ctrl-C ends a command at once, even inside a kernel, and by the signal, so a shell's loop stops too.
    # A daemon replaces this with its request to stop.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.environ.update(dict.fromkeys(_BLAS_THREADS, "1"))
    os.environ.pop("NUMBA_DISABLE_JIT", None)  # meant for other programs: kernels exist only as machine code
    has_stdout = sys.stdout is not None
    _prepare_streams()
    start_logging()
    if has_stdout:
        status = _exit_status(sys.argv[1:])
    else:
        log.error("stdout is closed: to discard the output, redirect it to /dev/null")
        status = 2
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    # Every file is closed by now. Tearing down LLVM would take longer than a small job does.
    os._exit(status)


def _prepare_streams() -> None:
    """Output is UTF-8, as JSON must be, whatever the locale."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # the next file to be opened would take a closed stream's number
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def build_app(names: tuple[str, ...] = COMMANDS) -> click.Group:
    app = click.Group(
        help="Streaming linear regression from files, pipes or Kafka.\n\nStart with `stream-linreg demo`.",
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    for name in names:
        command = getattr(importlib.import_module(f"{__name__}.{name}"), name)
        command.short_help = command.help.partition("\n")[0]  # whole, where click would cut it short
        app.add_command(command)
    return click.version_option(package_name="stream-linreg", message="%(prog)s %(version)s")(app)


def _exit_status(arguments: list[str]) -> int:
    named = tuple(name for name in arguments[:1] if name in COMMANDS)
    try:
        build_app(named or COMMANDS).main(arguments, prog_name="stream-linreg")
    except SystemExit as leaving:
        return int(leaving.code or 0)
    except StreamLinregError as error:
        log.error("%s", error)
        return 2 if isinstance(error, SettingsError) else 1
    except OSError as error:
        log.error("%s", f"{error.filename}: {error.strerror}" if error.filename else error)
        return 1
    return 0
