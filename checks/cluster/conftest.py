from contextlib import ExitStack

import pytest
from cluster_hosts import Cluster


@pytest.fixture(scope="module")
def cluster():
    with ExitStack() as cleanup:
        yield Cluster(cleanup)
