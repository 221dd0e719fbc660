import pytest

from tests.support.broker_fixtures import broker, new_topic, topic  # noqa: F401
from tests.support.workers import Workers


@pytest.fixture
def group(broker, new_topic, spawn, tmp_path):  # noqa: F811
    """Makes a group of workers on a new topic with that many partitions."""
    return lambda partitions, *flags: Workers(broker, new_topic(partitions), spawn, tmp_path, flags)
