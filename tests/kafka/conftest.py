from tests.support.broker_fixtures import broker, new_topic, topic  # noqa: F401
