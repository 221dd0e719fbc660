"""The client of a schema registry. It waits out an outage, since only a clear "no" may reject a record."""

import logging
import threading
import time
from functools import lru_cache
from typing import Any
from urllib.parse import quote

import msgspec

from stream_linreg import limits
from stream_linreg.errors import SettingsError, StreamLinregError
from stream_linreg.formats.buffers import Stopped
from stream_linreg.formats.confluent.schemas import AVRO, JSON, KEPT_SCHEMAS, Schema
from stream_linreg.kafka.cluster import MAX_BACKOFF_SECONDS
from stream_linreg.kafka.secrets import read_secret, trusting
from stream_linreg.kafka.web import OutageError, request_json
from stream_linreg.settings.kafka import REGISTRY_PASSWORD_VARIABLE, KafkaSettings

log = logging.getLogger("stream_linreg")

# A replica may not yet have a schema that was just registered. So an unknown id is asked for twice, this far
# apart; but for one id only in each UNKNOWN_SECONDS, so that junk cannot slow the run.
REPLICA_SECONDS = 0.5
UNKNOWN_SECONDS = 5.0  # for which an id is taken to be unknown
_MOST_UNKNOWN = 100_000
_LARGEST_ID = 2**31 - 1


class _Reference(msgspec.Struct):
    name: str
    subject: str
    version: int


class _Answer(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str | None = None
    references: list[_Reference] | None = None


class _Unknown(Exception):
    pass


class Registry:
    """For one thread."""

    def __init__(self, kafka: KafkaSettings, stopping: threading.Event) -> None:
        self._url, self._stopping = (kafka.schema_registry or "").rstrip("/"), stopping
        self._context = trusting(kafka.registry_ca, "--registry-ca")
        self._login = None
        if kafka.registry_user:
            if not (password := read_secret(kafka.registry_password_file, REGISTRY_PASSWORD_VARIABLE)):
                raise SettingsError(
                    "--registry-user needs a password: "
                    f"set {REGISTRY_PASSWORD_VARIABLE} or --registry-password-file"
                )
            self._login = kafka.registry_user, password
        self._schema = lru_cache(KEPT_SCHEMAS)(self._fetch)
        self._unknown: dict[int | str, float] = {}
        self._next_pause = 0.0
        self.connected = True

    def lookup(self, name: int | str) -> Schema | None:
        """By id or GUID. Raises Stopped if told to stop while it waits."""
        if self._unknown.get(name, 0.0) > time.monotonic() or (
            isinstance(name, int) and not 0 < name <= _LARGEST_ID
        ):
            return None
        failures = 0
        while not self._stopping.is_set():
            try:
                schema = self._schema_or_none(name)
            except OutageError as error:
                if self.connected:
                    log.warning(
                        "the schema registry at %s does not answer; waiting for it: %s", self._url, error
                    )
                self.connected, failures = False, failures + 1
                self._stopping.wait(min(MAX_BACKOFF_SECONDS, 0.05 * 2 ** min(failures, 10)))
            else:
                if not self.connected:
                    log.info("The schema registry at %s answers again.", self._url)
                self.connected = True
                return schema
        raise Stopped

    def _schema_or_none(self, name: int | str) -> Schema | None:
        try:
            return self._schema(name)
        except _Unknown:
            status, subjects = self._get("/subjects")
        if status == 200 and subjects == []:
            raise OutageError("it holds no schema at all, as if it had lost its data")
        if status != 403 and not isinstance(subjects, list):
            raise self._no_registry(status)
        if time.monotonic() > self._next_pause:
            self._next_pause = time.monotonic() + REPLICA_SECONDS + UNKNOWN_SECONDS
            self._stopping.wait(REPLICA_SECONDS)
            return self._schema_or_none(name)
        if len(self._unknown) >= _MOST_UNKNOWN:
            self._unknown.clear()
        self._unknown[name] = time.monotonic() + UNKNOWN_SECONDS
        return None

    def _fetch(self, name: int | str) -> Schema:
        answer = self._answer(f"/schemas/{'ids' if isinstance(name, int) else 'guids'}/{name}")
        kind, found = answer.schema_type or AVRO, dict[tuple[str, int], tuple[str, str]]()
        try:
            if kind != JSON:  # which is read without its schema
                self._follow(answer, found, set())
        except _Unknown as error:
            raise OutageError(f"it lacks {error}, which schema {name} refers to") from None
        return Schema(kind, answer.schema, tuple(found.values()))

    def _follow(self, answer: _Answer, found: dict[Any, tuple[str, str]], begun: set[Any]) -> None:
        for one in answer.references or ():
            if (key := (one.subject, one.version)) not in begun:
                begun.add(key)
                if len(begun) > limits.MAX_REFERENCES or len(begun) - len(found) > limits.MAX_NESTING:
                    raise StreamLinregError(f"a schema at {self._url} has too many references, or too deep")
                inner = self._answer(
                    f"/subjects/{quote(one.subject, safe='')}/versions/{one.version}?deleted=true"
                )
                self._follow(inner, found, begun)
                found[key] = one.name, inner.schema

    def _answer(self, path: str) -> _Answer:
        status, body = self._get(path)
        if status == 404:
            raise _Unknown(path)
        if status == 403:
            raise StreamLinregError(f"the schema registry at {self._url} denies access to {path}")
        try:
            return msgspec.convert(body, _Answer)
        except msgspec.ValidationError:
            raise self._no_registry(status) from None

    def _get(self, path: str) -> tuple[int, Any]:
        try:
            status, body = request_json(self._url + path, self._context, self._login)
        except StreamLinregError as error:
            raise StreamLinregError(f"{error}: check --schema-registry and --registry-ca") from None
        if status == 401:
            raise StreamLinregError(
                f"the schema registry at {self._url} refused the credentials: check --registry-user, "
                f"and {REGISTRY_PASSWORD_VARIABLE} or --registry-password-file"
            )
        return status, body

    def _no_registry(self, status: int) -> StreamLinregError:
        return StreamLinregError(
            f"{self._url} does not answer as a schema registry does (HTTP {status}): "
            "check --schema-registry. Apicurio's ends in /apis/ccompat/v7"
        )
