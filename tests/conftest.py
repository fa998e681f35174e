import logging
import os

import hypothesis
import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
pytest.register_assert_rewrite("tests.support.processes", "tests.support.steps")

collect_ignore = ["adapters"]  # scripts/test-adapters runs these, with libraries of their own.

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _log_progress(caplog):
    caplog.set_level(logging.INFO, logger="sluice")


@pytest.fixture
def run_dir(tmp_path):
    return tmp_path / "run"


@pytest.fixture
def port():
    from replay_server.backend.listener import reserved_port

    with reserved_port() as port:
        yield port
