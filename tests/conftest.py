import os

import pytest
from hypothesis import settings

# As the command does, and before NumPy loads: results must match its own bit for bit.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
for name in [name for name in os.environ if name.startswith("STREAM_LINREG_")]:
    del os.environ[name]

# A first call may compile a kernel, so no example has a deadline.
settings.register_profile("seeded", deadline=None, derandomize=True)
settings.load_profile("seeded")
pytest.register_assert_rewrite("tests.support")


@pytest.fixture(scope="session", autouse=True)
def compiled_engines():
    """Each worker compiles its share of the engine's variants, or all would compile the same ones at once."""
    if worker := os.environ.get("PYTEST_XDIST_WORKER"):
        from stream_linreg import OnlineRegressor

        variants = [{"id": "id"}, {}, {"key": "k"}, {"key": "k", "id": "id"}]
        for variant in variants[int(worker[2:]) :: int(os.environ["PYTEST_XDIST_WORKER_COUNT"])]:
            OnlineRegressor(**variant).learn_one({"k": "a"}, 1.0)


@pytest.fixture
def spawn():
    """Starts `stream-linreg` in the background, and ends whatever the test leaves running."""
    from tests.support.cli import start

    processes = []

    def spawn_one(*arguments, **options):
        processes.append(start(*arguments, **options))
        return processes[-1]

    yield spawn_one
    for process in processes:
        process.kill()
        process.wait()
