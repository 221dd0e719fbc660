import itertools
import os

import pytest

from tests.support.broker import Broker, UnavailableError

_numbers = itertools.count()


@pytest.fixture(scope="session")
def broker():
    try:
        unstarted = Broker(secure=True)
    except UnavailableError as error:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(error))
    with unstarted as started:
        yield started


@pytest.fixture
def new_topic(broker):
    return lambda partitions=1, config=None: broker.create_topic(f"t{next(_numbers)}", partitions, config)


@pytest.fixture
def topic(new_topic):
    return new_topic()
