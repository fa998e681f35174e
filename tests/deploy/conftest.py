import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("tests.deploy.hosts", "tests.deploy.images")


@pytest.fixture(scope="session")
def heavy():
    """Tests that use this run only under scripts/test-deploy."""
    if not os.environ.get("SLUICE_TEST_DEPLOY"):
        pytest.skip("a deployment check: run scripts/test-deploy")
    if os.geteuid() != 0:
        pytest.skip("needs root")


@pytest.fixture
def network(heavy, tmp_path):
    from tests.deploy.hosts import Network

    with Network(tmp_path) as network:
        yield network


@pytest.fixture(scope="session")
def store(heavy, tmp_path_factory):
    from tests.deploy.hosts import need
    from tests.deploy.images import Store

    need("buildah", "debootstrap")
    folder = tmp_path_factory.mktemp("images")
    store = Store(folder, Path(os.environ.get("SLUICE_TEST_BASE", folder / "base")))
    yield store
    store.close()


@pytest.fixture(scope="session")
def image(store):
    """The cpu image."""
    return store.build("cpu")
