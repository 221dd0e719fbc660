from tests.support.broker_fixtures import broker, new_topic, registry, topic  # noqa: F401
