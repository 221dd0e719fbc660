"""The state topic's existence and settings, and who is in the group."""

from contextlib import closing, suppress

from kafka import KafkaAdminClient, errors
from kafka.admin import ConfigResource, ConfigResourceType

from stream_linreg.config.kafka import KafkaSettings
from stream_linreg.errors import StreamLinregError
from stream_linreg.group.records import CHUNK_BYTES
from stream_linreg.kafka.options import admin_options

CLIENT_PREFIX = "stream-linreg-worker-"

PARTITIONS = 17

# Only closed segments are compacted, and a starting worker reads all that is not.
_CONFIG = {
    "cleanup.policy": "compact",
    "segment.bytes": str(32 << 20),
    "segment.ms": "600000",
    "max.message.bytes": str(1 << 20),
}
_LEAST_MESSAGE_BYTES = CHUNK_BYTES + 4096


def ensure_state_topic(kafka: KafkaSettings) -> None:
    topic = kafka.state_topic
    with closing(KafkaAdminClient(**admin_options(kafka))) as admin:
        if topic not in admin.list_topics():
            with suppress(errors.TopicAlreadyExistsError):
                admin.create_topics({topic: {"num_partitions": PARTITIONS, "configs": _CONFIG}})
        admin.wait_for_topics([topic])
        resource = ConfigResource(ConfigResourceType.TOPIC, topic)
        config = admin.describe_configs([resource], config_filter="all")["topic"][topic]
    if not config:
        raise StreamLinregError(f"cannot read the settings of the topic {topic}: allow DescribeConfigs on it")
    if (policy := config["cleanup.policy"]["value"]) != "compact":
        raise StreamLinregError(
            f"the topic {topic} has cleanup.policy={policy}, under which the workers' state would expire: "
            "set cleanup.policy=compact, or use another --group"
        )
    if int(config["max.message.bytes"]["value"]) < _LEAST_MESSAGE_BYTES:
        raise StreamLinregError(
            f"the topic {topic} needs max.message.bytes of {_LEAST_MESSAGE_BYTES} or more"
        )


def running_workers(kafka: KafkaSettings) -> set[str]:
    """One that has crashed counts until its timeout."""
    with closing(KafkaAdminClient(**admin_options(kafka))) as admin:
        members = admin.describe_groups([kafka.group])[kafka.group]["members"]
    clients = [member["client_id"] for member in members]
    return {client.removeprefix(CLIENT_PREFIX) for client in clients if client.startswith(CLIENT_PREFIX)}
