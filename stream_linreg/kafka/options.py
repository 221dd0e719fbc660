"""From our settings to kafka-python's. The result holds secrets: never print or save it."""

import difflib
import re
import socket
import ssl
from collections.abc import Sequence
from functools import partial
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer

from stream_linreg.errors import SettingsError
from stream_linreg.kafka.private import NetClient
from stream_linreg.kafka.secrets import read_secret, trusting
from stream_linreg.settings.kafka import KEY_PASSWORD_VARIABLE, OAUTH, PASSWORD_VARIABLE, KafkaSettings

_ADDRESS = re.compile(r"(\[[0-9a-fA-F:.]+\]|[\w.-]+)(:(?P<port>[0-9]{1,5}))?")

# Settings that have flags of their own, or on which exactly-once learning rests.
_RESERVED = re.compile(
    r"ssl_.*|sasl_.*|.*serializer|group_.*|transaction.*|.*auto_commit.*|bootstrap_servers|security_protocol"
    r"|auto_offset_reset|isolation_level|check_crcs|acks|retries|allow_auto_create_topics|kafka_client"
)

_COMMON: dict[str, Any] = {
    "client_id": "stream-linreg",
    "metrics_enabled": False,
    "bootstrap_timeout_ms": 5_000,
    "reconnect_backoff_max_ms": 2_000,
    "socket_options": [
        (socket.IPPROTO_TCP, socket.TCP_NODELAY, 1),
        (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    ],
}

_CONSUMER: dict[str, Any] = {
    "isolation_level": "read_committed",
    "enable_auto_commit": False,
    "auto_offset_reset": "none",
    "fetch_max_bytes": 8 << 20,
    "max_partition_fetch_bytes": 4 << 20,
    # Also how long a backlog may wait behind a fetch of idle partitions.
    "fetch_max_wait_ms": 250,
}

_PRODUCER: dict[str, Any] = {
    "acks": "all",
    "batch_size": 128 << 10,
    "delivery_timeout_ms": 2**31 - 1,  # an outage is waited for
}


def consumer_options(kafka: KafkaSettings) -> dict[str, Any]:
    ours = {**_CONSUMER, "kafka_client": partial(NetClient, kafka.input_topics)}
    return _options(kafka, ours, KafkaConsumer.DEFAULT_CONFIG)


def producer_options(kafka: KafkaSettings, topics: Sequence[str]) -> dict[str, Any]:
    ours = {**_PRODUCER, "kafka_client": partial(NetClient, topics)}
    return _options(kafka, ours, KafkaProducer.DEFAULT_CONFIG)


def admin_options(kafka: KafkaSettings) -> dict[str, Any]:
    known = KafkaAdminClient.DEFAULT_CONFIG
    options = _options(kafka, {"kafka_client": partial(NetClient, ())}, known)
    return {key: value for key, value in options.items() if key in known}


def _options(kafka: KafkaSettings, ours: dict[str, Any], known: dict[str, Any]) -> dict[str, Any]:
    _check_passed(kafka.kafka_client)
    passed = {key: value for key, value in kafka.kafka_client.items() if key in known}
    return {**_COMMON, **ours, **passed, **_security(kafka), "bootstrap_servers": _addresses(kafka)}


def _addresses(kafka: KafkaSettings) -> list[str]:
    addresses = [address.strip() for address in (kafka.kafka or "").split(",")]
    for address in addresses:
        match = _ADDRESS.fullmatch(address)
        if not match or int(match["port"] or 0) > 65535:
            raise SettingsError("--kafka takes HOST:PORT, or several of them separated by commas")
    return addresses


def _check_passed(passed: dict[str, Any]) -> None:
    defaults = {**KafkaProducer.DEFAULT_CONFIG, **KafkaConsumer.DEFAULT_CONFIG}
    for key, value in passed.items():
        if key not in defaults:
            near = difflib.get_close_matches(key, defaults, n=1)
            hint = f"; did you mean {near[0]}?" if near else ""
            raise SettingsError(f"kafka-python has no setting {key!r}{hint}")
        if _RESERVED.fullmatch(key):
            raise SettingsError(f"the Kafka client's {key} is set by stream-linreg and its --kafka-* flags")
        if isinstance(defaults[key], int) and not isinstance(value, int):
            raise SettingsError(f"the Kafka client's {key} takes a value like {str(defaults[key]).lower()}")


def _security(kafka: KafkaSettings) -> dict[str, Any]:
    transport = "SSL" if kafka.uses_tls else "PLAINTEXT"
    options: dict[str, Any] = {"ssl_context": _tls_context(kafka) if kafka.uses_tls else None}
    if kafka.kafka_sasl is None:
        return {**options, "security_protocol": transport}
    options |= {"security_protocol": f"SASL_{transport}", "sasl_mechanism": kafka.kafka_sasl.upper()}
    if kafka.kafka_sasl == OAUTH:
        from stream_linreg.kafka.oauth import token_provider

        return options | {"sasl_oauth_token_provider": token_provider(kafka)}
    password = read_secret(kafka.kafka_password_file, PASSWORD_VARIABLE)
    if not password:
        raise SettingsError(
            f"--kafka-sasl needs a password: set {PASSWORD_VARIABLE} or --kafka-password-file"
        )
    return options | {"sasl_plain_username": kafka.kafka_user, "sasl_plain_password": password}


def _tls_context(kafka: KafkaSettings) -> ssl.SSLContext:
    context = trusting(kafka.kafka_ca, "--kafka-ca")
    if kafka.kafka_cert:
        password = read_secret(kafka.kafka_key_password_file, KEY_PASSWORD_VARIABLE)
        try:
            context.load_cert_chain(kafka.kafka_cert, kafka.kafka_key, password)
        except OSError as error:
            raise SettingsError(
                f"cannot load --kafka-cert and --kafka-key: {error.strerror}. Both must be PEM, and an "
                f"encrypted key needs {KEY_PASSWORD_VARIABLE} or --kafka-key-password-file"
            ) from None
    return context
