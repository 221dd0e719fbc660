"""Fixtures for each folder of tests that needs Kafka. A process has one broker and one registry."""

import itertools
import os

import pytest

from tests.support.broker import Broker, UnavailableError
from tests.support.schema_registry import SchemaRegistry

_BROKER, _REGISTRY = pytest.StashKey(), pytest.StashKey()
_numbers = itertools.count()


def available(make):
    try:
        return make()
    except UnavailableError as error:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(error))


def _shared(config, key, make):
    if key not in config.stash:
        unstarted = available(make)
        config.stash[key] = unstarted.__enter__()
        config.add_cleanup(unstarted.__exit__)
    return config.stash[key]


@pytest.fixture(scope="session")
def broker(pytestconfig):
    return _shared(pytestconfig, _BROKER, lambda: Broker(secure=True))


@pytest.fixture(scope="session")
def registry(pytestconfig):
    return _shared(pytestconfig, _REGISTRY, SchemaRegistry)


@pytest.fixture
def new_topic(broker):
    return lambda partitions=1, config=None: broker.create_topic(f"t{next(_numbers)}", partitions, config)


@pytest.fixture
def topic(new_topic):
    return new_topic()
