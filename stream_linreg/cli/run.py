"""`stream-linreg run`"""

import gc
import logging
import sys
from contextlib import ExitStack

from stream_linreg.cli.options import input_files, with_settings
from stream_linreg.runtime.signals import Stop
from stream_linreg.settings.http import HttpSettings
from stream_linreg.settings.input import InputSettings
from stream_linreg.settings.kafka import KafkaSettings
from stream_linreg.settings.loader import Given
from stream_linreg.settings.model import ModelSettings
from stream_linreg.settings.run import RunSettings
from stream_linreg.settings.tree import resolve_run

log = logging.getLogger("stream_linreg")


@with_settings(RunSettings, ModelSettings, InputSettings, KafkaSettings, HttpSettings)
@input_files
def run(given: Given, files: list[str]) -> None:
    """Learn from files, stdin or Kafka, predicting each event before it is learned.

    A FILE is JSON Lines, CSV, Parquet, Arrow or Avro, or a folder of them; - or none is stdin.
    """
    stop = Stop().on_signals()
    settings = resolve_run(given, files)
    gc.disable()  # collecting garbage during these imports would take a twentieth of start-up
    from stream_linreg.runtime.assemble import open_daemon
    from stream_linreg.serve import served

    gc.freeze()
    gc.enable()

    with ExitStack() as stack:
        with stop.writing_to("outputs"):  # a named pipe does not open until it has a reader
            daemon = stack.enter_context(served(settings, open_daemon(settings, stop)))
        if not files and not settings.kafka.topic and sys.stdin.isatty():
            log.info('Type events such as {"area": 104, "y": 399.9}, one a line. Ctrl-D ends the input.')
        daemon.run()
