"""Fills the cache of kernels by putting a few events through each path that a service uses."""

import json
import os
import subprocess
import sys
import tempfile

from kafka.record.default_records import DefaultRecordBatchBuilder

from stream_linreg import limits
from stream_linreg.formats.avro.schema import shape_of
from stream_linreg.formats.blocks import as_texts
from stream_linreg.formats.confluent.records import typed_reader
from stream_linreg.formats.confluent.schemas import AVRO, PROTOBUF
from stream_linreg.formats.protobuf.descriptors import ProtoFile
from stream_linreg.kafka.private import Offset
from stream_linreg.kafka.source.codecs import Inflater
from stream_linreg.kafka.source.fetch import Fetch
from stream_linreg.settings.input import InputSettings
from stream_linreg.settings.model import ModelSettings


def command(*arguments, input=b""):
    line = [sys.executable, "-m", "stream_linreg", *arguments]
    return subprocess.run(line, input=input, stdout=subprocess.PIPE, check=True).stdout


def read_a_kafka_batch():
    batch = DefaultRecordBatchBuilder(2, 0, False, -1, -1, -1, batch_size=1024)
    batch.append(0, 0, None, b"{}", [])
    return list(Fetch(bytes(batch.build()), Offset(0), []).pieces(Inflater(limits.MAX_INFLATED_BYTES)))


def read_typed_records():
    model, settings = ModelSettings(), InputSettings()
    message = ProtoFile('syntax = "proto3"; message E { double y = 1; }').message([0])
    for kind, of_type in ((AVRO, shape_of('"null"')), (PROTOBUF, message)):
        typed_reader(kind, of_type, model, settings)(as_texts([b""]))


def main():
    dense = command("generate", "-n", "20000")
    # Categories, missing values, wild values and ids each have kernels of their own.
    mixed = "".join(
        json.dumps({"id": i, "kind": f"k{i % 50}", f"x{i % 40}": 1e9 if i == 9000 else i % 7, "y": i % 5})
        + "\n"
        for i in range(20_000)
    ).encode()
    with tempfile.TemporaryDirectory() as state:
        command("run", "--http", "127.0.0.1:0", "--model", "lasso", input=dense)
        for _ in range(2):  # the second resumes
            command("run", "--state", state, "--id", "id", "--predictions", os.devnull, input=mixed)
    sales = command("generate", "--scene", "forecast", "-n", "2000")
    forecast = ("--target", "sales", "--time", "day", "--key", "store", "--horizon", "7d")
    command("run", "--http", "127.0.0.1:0", *forecast, input=sales)
    options = f"--quantiles 0.9 --explain --loss poisson --weight x1 --scored {os.devnull}"
    command("run", *options.split(), input=mixed)
    read_a_kafka_batch()
    read_typed_records()


if __name__ == "__main__":
    main()
