"""A registry's Protobuf schemas as descriptors. Each is .proto text, which protoc reads, or base64."""

import base64
import binascii
import importlib
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool
from google.protobuf.message import DecodeError

from stream_linreg.errors import InputError

_COMPILE_SECONDS = 60
_IMPORT = re.compile(r"""\bimport\s+(?:public\s+|weak\s+)?["']([^"']+)["']""")
_GOOGLES = re.compile(r"google/(protobuf|type)/(\w+)\.proto")

# Registries know these and Google's files without a reference.
_CONFLUENTS = {
    "confluent/type/decimal.proto": """syntax = "proto3"; package confluent.type;
        message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }""",
    "confluent/meta.proto": """syntax = "proto3"; package confluent;
        import "google/protobuf/descriptor.proto";
        message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
        extend google.protobuf.FileOptions { Meta file_meta = 1088; }
        extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
        extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
        extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
        extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }""",
}


class ProtoFile:
    """`references` are files by the names that import them; each may use those before it."""

    def __init__(self, text: str, references: Sequence[tuple[str, str]] = ()) -> None:
        self._files: dict[str, Any] = {}
        self._pool = descriptor_pool.DescriptorPool()
        try:
            for name, each in references:
                self._add(name, each)
            self._main = self._add("the registered schema.proto", text)
        except (TypeError, KeyError, OSError, subprocess.SubprocessError) as error:
            raise InputError(f"the Protobuf schema cannot be read ({str(error)[:300]!r})") from None

    def message(self, indexes: Sequence[int]) -> Any:
        """The descriptor that a record's message indexes lead to, if they lead to one."""
        names, messages = [self._main.package] if self._main.package else [], self._main.message_type
        for index in indexes:
            if not 0 <= index < len(messages):
                return None
            names.append(messages[index].name)
            messages = messages[index].nested_type
        return self._pool.FindMessageTypeByName(".".join(names))

    def _add(self, name: str, schema: str | bytes) -> Any:
        if name not in self._files:
            try:
                serialized = base64.b64decode(schema, validate=True) if isinstance(schema, str) else schema
                file = descriptor_pb2.FileDescriptorProto.FromString(serialized)
            except (binascii.Error, ValueError, DecodeError):
                file = self._compiled(str(schema))
            self._add_built_in(file.dependency)
            file.name, self._files[name] = name, file
            self._pool.Add(file)
        return self._files[name]

    def _add_built_in(self, imports: Sequence[str]) -> None:
        for name in imports:
            if name in _CONFLUENTS:
                self._add(name, _CONFLUENTS[name])
            elif name not in self._files and (match := _GOOGLES.fullmatch(name)):
                with suppress(ImportError):  # protoc or the pool then names what is missing
                    module = importlib.import_module("google.{}.{}_pb2".format(*match.groups()))
                    self._add(name, module.DESCRIPTOR.serialized_pb)

    def _compiled(self, text: str) -> Any:
        self._add_built_in(_IMPORT.findall(text))
        with tempfile.TemporaryDirectory() as folder:
            known = descriptor_pb2.FileDescriptorSet(file=self._files.values())
            Path(folder, "known").write_bytes(known.SerializeToString())
            Path(folder, "registered-schema.proto").write_text(text, "utf-8", errors="replace")
            flags = [
                "-I.",
                "--descriptor_set_in=known",
                "--descriptor_set_out=out",
                "registered-schema.proto",
            ]
            command = [sys.executable, "-m", "grpc_tools.protoc", *flags]
            done = subprocess.run(command, cwd=folder, capture_output=True, timeout=_COMPILE_SECONDS)
            if done.returncode:
                raise TypeError(done.stderr.decode(errors="replace").strip())
            return descriptor_pb2.FileDescriptorSet.FromString(Path(folder, "out").read_bytes()).file[0]
