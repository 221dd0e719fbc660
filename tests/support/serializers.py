"""Records as confluent-kafka's serializers write them, with their schemas in a real registry."""

import io
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import fastavro
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

ANY_OBJECT = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "Event", "type": "object"}


def record(name, **fields):
    return {
        "type": "record",
        "name": name,
        "fields": [{"name": key, "type": kind} for key, kind in fields.items()],
    }


def _bound(serializer, topic, part):
    return lambda value: serializer(value, SerializationContext(topic, part))


def avro(client, topic, schema, part="value"):
    return _bound(
        AvroSerializer(client, json.dumps(schema) if isinstance(schema, dict | str) else schema), topic, part
    )


def json_schema(client, topic, schema, part="value"):
    return _bound(JSONSerializer(json.dumps(schema), client), topic, part)


def protobuf(client, topic, kind, part="value"):
    serialize = _bound(ProtobufSerializer(kind, client, {"use.deprecated.format": False}), topic, part)
    return lambda fields: serialize(kind(**fields))


def compiled(files):
    """A function from a message's full name to its class, given .proto text by file name."""
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).write_text(text)
        flags = ["-I.", "--include_imports", "--descriptor_set_out=out", *files]
        subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *flags], cwd=folder, check=True)
        described = descriptor_pb2.FileDescriptorSet.FromString(Path(folder, "out").read_bytes())
    pool = descriptor_pool.DescriptorPool()
    for file in described.file:
        pool.Add(file)
    return lambda name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


def avro_bytes(schema, value):
    """A datum alone, with no id."""
    out = io.BytesIO()
    fastavro.schemaless_writer(out, schema, value)
    return out.getvalue()
