"""Settings of the Kafka source and sinks. Secrets are never among them, only where to find them."""

import re
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from stream_linreg.errors import SettingsError
from stream_linreg.settings.run import FILE
from stream_linreg.settings.spans import SPAN

# Variables that hold secrets. They are not settings, and are read only when a client is made.
PASSWORD_VARIABLE = "STREAM_LINREG_KAFKA_PASSWORD"
KEY_PASSWORD_VARIABLE = "STREAM_LINREG_KAFKA_KEY_PASSWORD"
REGISTRY_PASSWORD_VARIABLE = "STREAM_LINREG_REGISTRY_PASSWORD"
SECRET_VARIABLES = (PASSWORD_VARIABLE, KEY_PASSWORD_VARIABLE)

OAUTH = "oauthbearer"

_URL = re.compile(r"https?://(\[[0-9a-fA-F:.]+\]|[\w.-]+)(:[0-9]{1,5})?(/[!-~]*)?", re.ASCII)
_EXTENSION = re.compile(r"[A-Za-z]+=[ -~]+")  # RFC 7628
_TOPIC_NAME = re.compile(r"[A-Za-z0-9._-]{1,249}")


class KafkaSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    kafka: Annotated[str | None, Meta(description="Brokers to start from, as HOST:PORT,...")] = None
    topic: Annotated[tuple[str, ...], Meta(description="Topics to learn from.")] = ()
    label_topic: Annotated[str | None, Meta(description="Topic of late labels, joined by --id.")] = None
    group: Annotated[
        str | None,
        Meta(description="Consumer group of the workers. Without them, it only shows lag tools the offsets."),
    ] = None
    worker: Annotated[
        str | None, Meta(description="Share the topics with --group's other workers, under this name.")
    ] = None
    worker_timeout: Annotated[
        float,
        Meta(
            ge=1,
            le=300,
            description="Silence after which a worker loses its partitions.",
            extra=SPAN,
        ),
    ] = 30.0
    start: Annotated[
        Literal["earliest", "latest"], Meta(description="Where to begin when there is no checkpoint.")
    ] = "earliest"
    until_end: Annotated[bool, Meta(description="Stop at the topics' end as it was at start.")] = False
    accept_gap: Annotated[
        bool, Meta(description="Go on although records have expired, or a topic was cut or re-created.")
    ] = False

    predictions_topic: Annotated[str | None, Meta(description="Send predictions to this topic.")] = None
    scored_topic: Annotated[str | None, Meta(description="Send each label's score to this topic.")] = None
    rejects_topic: Annotated[str | None, Meta(description="Send rejected events to this topic.")] = None
    pack: Annotated[
        int, Meta(ge=1, description="Most predictions in one record, as JSON Lines; above 1, with no key.")
    ] = 1

    kafka_tls: Annotated[
        bool, Meta(description="Connect over TLS. Certificates and SASL turn it on too.")
    ] = False
    kafka_ca: Annotated[
        str | None,
        Meta(description="PEM file of authorities to trust, in place of the system's.", extra=FILE),
    ] = None
    kafka_cert: Annotated[str | None, Meta(description="PEM certificate, for mutual TLS.", extra=FILE)] = None
    kafka_key: Annotated[str | None, Meta(description="PEM private key of --kafka-cert.", extra=FILE)] = None
    kafka_key_password_file: Annotated[
        str | None,
        Meta(description=f"File with that key's password; or set {KEY_PASSWORD_VARIABLE}.", extra=FILE),
    ] = None
    kafka_sasl: Annotated[
        Literal["plain", "scram-sha-256", "scram-sha-512", "oauthbearer"] | None,
        Meta(description="SASL mechanism."),
    ] = None
    kafka_user: Annotated[str | None, Meta(description="SASL user name, or OAuth client id.")] = None
    kafka_password_file: Annotated[
        str | None,
        Meta(description=f"File with its password or client secret; or set {PASSWORD_VARIABLE}.", extra=FILE),
    ] = None
    kafka_token_url: Annotated[
        str | None,
        Meta(description="OAuth token endpoint, for client credentials.", extra={"placeholder": "URL"}),
    ] = None
    kafka_token_scope: Annotated[str | None, Meta(description="OAuth scope to ask for.")] = None
    kafka_token_ca: Annotated[
        str | None, Meta(description="PEM file of authorities to trust for the token endpoint.", extra=FILE)
    ] = None
    kafka_token_command: Annotated[
        str | None,
        Meta(
            description="Command that prints a token; it is run with no shell.", extra={"placeholder": "CMD"}
        ),
    ] = None
    kafka_token_extensions: Annotated[
        tuple[str, ...], Meta(description="name=value: SASL extensions that go with the token.")
    ] = ()
    kafka_plaintext: Annotated[bool, Meta(description="Use SASL without TLS.")] = False
    kafka_client: Annotated[
        dict[str, Any], Meta(description="Further kafka-python settings; in the config file only.")
    ] = {}

    schema_registry: Annotated[
        str | None,
        Meta(description="Registry of Avro, Protobuf and JSON Schema records.", extra={"placeholder": "URL"}),
    ] = None
    registry_user: Annotated[str | None, Meta(description="User name or API key for the registry.")] = None
    registry_password_file: Annotated[
        str | None,
        Meta(description=f"File with its password; or set {REGISTRY_PASSWORD_VARIABLE}.", extra=FILE),
    ] = None
    registry_ca: Annotated[
        str | None, Meta(description="PEM file of authorities to trust for the registry.", extra=FILE)
    ] = None

    def __post_init__(self) -> None:
        outputs = self.output_topics
        for name in (*self.input_topics, *outputs):
            if not _TOPIC_NAME.fullmatch(name):
                raise SettingsError(f"{name!r} is not a topic name: use letters, digits, '.', '_' and '-'")
            if not self.kafka:
                raise SettingsError(f"the topic {name} needs --kafka HOST:PORT")
            if name in outputs and name in self.input_topics:
                raise SettingsError(f"the topic {name} cannot be both an input and an output")
        if self.label_topic in self.topic:
            raise SettingsError(
                "--label-topic must differ from --topic; labels may simply be sent to --topic"
            )
        if self.worker is not None and not (self.topic and _TOPIC_NAME.fullmatch(self.worker)):
            raise SettingsError("--worker needs --topic, and a name of letters, digits, '.', '_' and '-'")
        if self.group == "":
            raise SettingsError("--group needs a name")
        self._check_security()
        self._check_services()

    def _check_services(self) -> None:
        for flag, url in (
            ("--schema-registry", self.schema_registry),
            ("--kafka-token-url", self.kafka_token_url),
        ):
            if url and not _URL.fullmatch(url):  # never shown, since it may hold a password
                raise SettingsError(
                    f"{flag} takes one http:// or https:// URL, with no user or password in it"
                )
        if not self.schema_registry and (self.registry_user or self.registry_ca):
            raise SettingsError("--registry-user and --registry-ca need --schema-registry")
        if self.registry_password_file and not self.registry_user:
            raise SettingsError("--registry-password-file needs --registry-user")
        if bool(self.kafka_token_url) + bool(self.kafka_token_command) != (self.kafka_sasl == OAUTH):
            raise SettingsError(
                "--kafka-sasl oauthbearer goes with one of --kafka-token-url and --kafka-token-command"
            )
        if not all(map(_EXTENSION.fullmatch, self.kafka_token_extensions)):
            raise SettingsError("--kafka-token-extensions takes name=value, where a name is letters alone")

    def _check_security(self) -> None:
        if (self.kafka_sasl is None) != (self.kafka_user is None) and not self.kafka_token_command:
            raise SettingsError("--kafka-sasl and --kafka-user go together")
        if self.kafka_key and not self.kafka_cert:
            raise SettingsError("--kafka-key needs --kafka-cert")
        if self.kafka_plaintext and self.uses_tls:
            raise SettingsError("--kafka-plaintext cannot go with --kafka-tls, --kafka-ca or --kafka-cert")
        if any("password" in key.lower() for key in self.kafka_client):
            raise SettingsError(
                f"passwords do not belong in the config file: set {' or '.join(SECRET_VARIABLES)}, "
                "or give --kafka-password-file or --kafka-key-password-file"
            )

    @property
    def input_topics(self) -> tuple[str, ...]:
        """Each topic that is read, once, with the label topic last."""
        labels = () if self.label_topic is None else (self.label_topic,)
        return tuple(dict.fromkeys((*self.topic, *labels)))

    @property
    def output_topics(self) -> tuple[str, ...]:
        return tuple(
            sorted(
                {
                    name
                    for name in (self.predictions_topic, self.scored_topic, self.rejects_topic)
                    if name is not None
                }
            )
        )

    @property
    def state_topic(self) -> str:
        """Where a group's workers keep their checkpoints."""
        name = f"{self.group}.state"
        if not _TOPIC_NAME.fullmatch(name):
            raise SettingsError(
                "--group names the workers' state topic: use letters, digits, '.', '_' and '-'"
            )
        return name

    @property
    def uses_tls(self) -> bool:
        guards_password = self.kafka_sasl is not None and not self.kafka_plaintext
        return bool(self.kafka_tls or self.kafka_ca or self.kafka_cert or guards_password)
