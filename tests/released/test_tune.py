"""`sluice tune` with a server of release 0.1.0."""

from tests.support import processes


def test_tune_refuses_a_released_server(user, wheel, port):
    config = processes.config_flag(user.folder, {"replay": {"block_length": 16}})
    with user.start_python(
        "from_wheel.py", wheel, "replay_server", config, f"--port={port}"
    ) as old:
        old.says("Serving at")
        tune = user.finish("tune", f"--server_address=127.0.0.1:{port}", "--flush_interval=8")
    assert tune.wait() == 2 and "is of release 0.1" in tune.output
