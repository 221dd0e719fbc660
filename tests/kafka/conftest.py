from tests.support.broker_fixtures import broker, new_topic, registry, topic  # noqa: F401
from tests.support.browsing import browser, shortened  # noqa: F401
