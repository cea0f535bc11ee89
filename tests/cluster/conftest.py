"""One small cluster on loopback, shared by the tests that need real workers."""

import dask
import pytest

from marginfold.distributed.cluster import cluster


@pytest.fixture(scope="session")
def running():
    with cluster(None, 2) as client:
        yield client


@pytest.fixture
def client(running):
    running.wait_for_workers(2)
    with dask.config.set(scheduler=running):
        yield running


@pytest.fixture
def doomed():
    """A cluster of its own for a test that kills a worker, which may never come back."""
    with cluster(None, 2) as client:
        yield client


@pytest.fixture
def in_process():
    with dask.config.set(scheduler="synchronous"):
        yield
