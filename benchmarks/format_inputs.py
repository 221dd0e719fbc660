"""The same events as JSON, Avro, Protobuf or Parquet: `python -m benchmarks.format_inputs FORM COUNT ...`.

Each has twenty doubles, a category, a timestamp and the target. A block of them is repeated to length.
"""

import datetime as dt
import itertools
import json
import sys
from types import SimpleNamespace

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.parquet
from confluent_kafka.schema_registry import SchemaRegistryClient

from tests.support import serializers
from tests.support.topics import producer

FEATURES = [f"x{j}" for j in range(20)]
SHOPS = ("north", "south", "east", "west")
BLOCK = 62_500
AVRO = serializers.record(
    "Event",
    **dict.fromkeys(FEATURES, "double"),
    shop="string",
    at={"type": "long", "logicalType": "timestamp-millis"},
    y="double",
)
PROTO = f"""syntax = "proto3"; import "google/protobuf/timestamp.proto";
message Event {{ {" ".join(f"double {name} = {j + 1};" for j, name in enumerate(FEATURES))}
  string shop = 21; google.protobuf.Timestamp at = 22; double y = 23; }}"""


def block(count):
    """Values have four decimals, so that their JSON is as short as real events' is."""
    rng = np.random.default_rng(1)
    x, shops = rng.normal(size=(count, len(FEATURES))).round(4), rng.integers(len(SHOPS), size=count)
    y = (x @ rng.normal(size=len(FEATURES)) + shops + rng.normal(size=count) / 3).round(4)
    start = dt.datetime(2030, 1, 1, tzinfo=dt.UTC)
    return [
        {
            **dict(zip(FEATURES, row, strict=True)),
            "shop": SHOPS[shop],
            "at": start + dt.timedelta(seconds=i),
            "y": target,
        }
        for i, (row, shop, target) in enumerate(zip(x.tolist(), shops.tolist(), y.tolist(), strict=True))
    ]


def write_parquet(count, path):
    """With pyarrow's defaults. A row group is one block, so that the repeats do not help compression."""
    table = pa.Table.from_pylist(block(min(count, BLOCK)))
    with pyarrow.parquet.ParquetWriter(path, table.schema) as writer:
        for first in range(0, count, BLOCK):
            writer.write_table(table.slice(0, count - first))


def fill(form, count, address, topic, url):
    client = SchemaRegistryClient({"url": url})
    serialize = {
        "json": lambda: lambda event: orjson.dumps(event, option=orjson.OPT_UTC_Z),
        "avro": lambda: serializers.avro(client, topic, AVRO),
        "protobuf": lambda: serializers.protobuf(
            client, topic, serializers.compiled({"e.proto": PROTO})("Event")
        ),
    }[form]()
    values = list(map(serialize, block(min(count, BLOCK))))
    sender = producer(SimpleNamespace(address=address), linger_ms=20, queue_buffering_max_messages=2 * BLOCK)
    sender.list_topics(topic)
    for number, value in enumerate(itertools.islice(itertools.cycle(values), count), 1):
        sender.produce(topic, value)
        if number % BLOCK == 0:
            sender.flush()
    sender.flush()


if __name__ == "__main__":
    form, count, *rest = sys.argv[1:]
    if form == "parquet":
        write_parquet(int(count), *rest)
    else:
        fill(form, int(count), *rest)
    print(json.dumps({"features": FEATURES, "shops": SHOPS}))
