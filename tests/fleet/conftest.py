import pytest

from tests.support.cluster import Cluster


@pytest.fixture
def cluster(project):
    with Cluster(project) as cluster:
        yield cluster
