"""Which lines of its roles `sluice train` shows."""

from sluice.local_run.supervisor import is_first_notice_of_waiting
from sluice_client import waiting


def test_only_the_first_notice_of_a_wait_for_the_runs_own_server_is_hidden(monkeypatch, caplog):
    wait = waiting.server_wait("127.0.0.1:8008", timeout_seconds=None)
    for second in range(20):
        monkeypatch.setattr(waiting.Wait, "waited", second)
        wait.check()
    first, later = caplog.messages
    assert is_first_notice_of_waiting(first, "127.0.0.1:8008")
    assert not is_first_notice_of_waiting(first, "127.0.0.1:8009")
    assert not is_first_notice_of_waiting(later, "127.0.0.1:8008")
