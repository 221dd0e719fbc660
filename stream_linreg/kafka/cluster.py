"""Questions to the cluster, and what its failures mean: wait for some, explain the others."""

import gc
import logging
import re
import ssl
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from kafka import KafkaConsumer, TopicPartition, errors

from stream_linreg.errors import SettingsError, StreamLinregError
from stream_linreg.kafka.private import Partition, request_metadata
from stream_linreg.settings.kafka import OAUTH, PASSWORD_VARIABLE, KafkaSettings

log = logging.getLogger("stream_linreg")
T = TypeVar("T")

ANSWER_TIMEOUT_MS = 10_000
MAX_BACKOFF_SECONDS = 5.0

# The client logs each failed attempt; we say it once.
logging.getLogger("kafka").propagate = False


class Topic(NamedTuple):
    id: str | None  # brokers before 2.8 have none
    partitions: int


class Cluster:
    """A connection of its own, so that no question waits behind a long fetch."""

    def __init__(self, options: dict[str, Any], isolation: str = "read_uncommitted") -> None:
        self._client = KafkaConsumer(**options | {"isolation_level": isolation})
        self._leaderless: set[Partition] = set()  # as of the last `describe`

    def describe(self, topics: Sequence[str]) -> dict[str, Topic]:
        """Raises if a topic is missing, having given a new one a moment to reach every broker."""
        for pause in (0.1, 0.4, None):
            answer = request_metadata(self._client, topics, ANSWER_TIMEOUT_MS)
            failed = next((topic for topic in answer.topics if topic.error_code), None)
            if failed is None:
                self._leaderless = {
                    (topic.name, one.partition_index)
                    for topic in answer.topics
                    for one in topic.partitions
                    if one.leader_id < 0
                }
                return {
                    topic.name: Topic(topic.topic_id and str(topic.topic_id), len(topic.partitions))
                    for topic in answer.topics
                }
            if pause:
                time.sleep(pause)
        assert failed is not None
        error = errors.for_code(failed.error_code)
        if error is errors.UnknownTopicOrPartitionError:
            raise StreamLinregError(f"Kafka has no topic {failed.name}: create it, or check its name")
        raise error(failed.name)

    def bounds(self, partitions: Sequence[Partition]) -> dict[Partition, range]:
        """Up to the high watermark or, under `read_committed`, to the first open transaction."""
        if down := self._leaderless.intersection(partitions):
            raise errors.LeaderNotAvailableError("no broker leads {}:{}".format(*min(down)))
        named = [TopicPartition(*partition) for partition in partitions]
        firsts = self._client.beginning_offsets(named, ANSWER_TIMEOUT_MS)
        ends = self._client.end_offsets(named, ANSWER_TIMEOUT_MS)
        return {partition: range(firsts[partition], ends[partition]) for partition in named}

    def close(self) -> None:
        self._client.close(timeout_ms=1000)


class Patience:
    """Waits out an outage, with one line when it begins and one when it ends."""

    def __init__(self, kafka: KafkaSettings, purpose: str, stopping: threading.Event) -> None:
        self._kafka = kafka
        self._purpose = purpose
        self._stopping = stopping
        self._failures = 0
        self._said = False
        self.connected = False

    def insist(self, job: Callable[[], T]) -> T | None:
        """The job's result, once it has run through; None if told to stop before that."""
        while not self._stopping.is_set():
            try:
                return job()
            except errors.KafkaError as error:
                if fatal := explain(error, self._kafka):
                    raise fatal from None
                self._wait(error)
        return None

    def succeeded(self) -> None:
        """Call only when the whole job has worked, or a later step could keep failing with no warning."""
        if self._said:
            log.info("Kafka at %s answers again", self._kafka.kafka)
            gc.collect()
        self._failures, self._said, self.connected = 0, False, True

    def _wait(self, error: Exception) -> None:
        self._failures += 1
        # Once connected, one failure is only a dropped connection.
        if not self._said and (self._failures > 1 or not self.connected):
            self._said, self.connected = True, False
            plain = isinstance(error, errors.BrokerResponseError) or re.search(
                "refused|no token", str(error), re.I
            )
            hint = "" if plain else " (if it is up, check --kafka-tls and --kafka-sasl)"
            log.warning(
                "Kafka at %s does not answer; waiting to %s%s: %s",
                self._kafka.kafka,
                self._purpose,
                hint,
                error,
            )
        gc.collect()  # the client leaves each refused socket open, in a reference cycle
        self._stopping.wait(min(MAX_BACKOFF_SECONDS, 0.05 * 2 ** min(self._failures, 10)))


def explain(error: Exception, kafka: KafkaSettings) -> StreamLinregError | None:
    """What to tell the user, or None if waiting may help."""
    where = f"Kafka at {kafka.kafka}"
    tls = next((cause for cause in (error.__context__, *error.args) if isinstance(cause, ssl.SSLError)), None)
    if isinstance(tls, ssl.SSLCertVerificationError):
        return StreamLinregError(
            f"the certificate of {where} is not trusted ({tls.verify_message}): "
            "check --kafka-ca and the host name"
        )
    if tls is not None and any(word in (tls.reason or "") for word in ("CERTIFICATE", "UNKNOWN_CA")):
        return StreamLinregError(
            f"{where} wants a client certificate that it trusts ({tls.reason}): "
            "check --kafka-cert and --kafka-key"
        )
    if isinstance(error, errors.SaslAuthenticationFailedError) and kafka.kafka_sasl == OAUTH:
        from stream_linreg.kafka.oauth import TokenRefusedError

        if isinstance(error, TokenRefusedError):
            return StreamLinregError(error.args[0])
        return StreamLinregError(
            f"{where} refused the token: check its issuer, audience, scope and expiry, "
            "and --kafka-token-extensions"
        )
    if isinstance(error, errors.SaslAuthenticationFailedError):
        return StreamLinregError(
            f"{where} refused the credentials of {kafka.kafka_user}: "
            f"check --kafka-user, and {PASSWORD_VARIABLE} or --kafka-password-file"
        )
    if isinstance(error, errors.UnsupportedSaslMechanismError | errors.IllegalSaslStateError):
        return StreamLinregError(f"{where} does not take --kafka-sasl {kafka.kafka_sasl} on this port")
    if isinstance(error, errors.AuthorizationError):
        return StreamLinregError(f"{where} denies access ({error}): check this user's ACLs")
    if isinstance(error, errors.InvalidReceiveError):
        return StreamLinregError(
            f"{kafka.kafka} does not answer as Kafka does: check the port and --kafka-tls"
        )
    if isinstance(error, errors.KafkaConfigurationError):
        return SettingsError(f"the Kafka client's settings do not fit: {error}")
    if isinstance(error, errors.RetriableError | errors.UnknownBrokerIdError | errors.UnknownError):
        return None
    return StreamLinregError(f"{where} failed: {error}")
