"""The release's programs and journals work with compressed frames, and with replay on disk."""

import json

import numpy as np
import pytest
import reverb

from sluice import ReplayServer
from tests.released import readings, use_frames
from tests.support import processes

EVERY_START = list(range(use_frames.STEPS - 1))


def serving(run_dir, **replay):
    """A server with so small a capacity that, on disk, it archives the first flush."""
    return ReplayServer({"replay": {"capacity_steps": 1000, **replay}}, run_dir=run_dir)


def released_client(user, wheel, address, *actions):
    return user.start_python("from_wheel.py", wheel, use_frames.__file__, address, *actions)


def released_server(user, wheel, run_dir, port):
    config = processes.config_flag(user.folder, {"replay": {"capacity_steps": 1000}})
    flags = (config, f"--run_dir={run_dir}", f"--port={port}", "--listen=loopback")
    return user.start_python("from_wheel.py", wheel, "replay_server", *flags)


@pytest.mark.parametrize(("storage", "prioritized"), [("memory", False), ("disk", True)])
def test_the_released_observer_and_stream_write_and_read_frames(
    user, wheel, run_dir, storage, prioritized
):
    with (
        serving(run_dir, storage=storage, prioritized=prioritized) as server,
        released_client(user, wheel, server.address, "write", "read") as client,
    ):
        assert json.loads(client.succeeds().stdout) == EVERY_START


def test_the_released_stream_fails_on_packed_frames_and_its_server_leaves_their_journal_alone(
    user, wheel, run_dir, port
):
    with serving(run_dir, storage="disk", reverb_readable=False) as server:
        use_frames.write(server.address)
        with released_client(user, wheel, server.address, "read") as client:
            assert client.wait() != 0
            assert "DecompressionError" in client.output

    before = processes.fingerprint(run_dir)
    with released_server(user, wheel, run_dir, port) as server:
        assert server.wait() == 2
        assert "index.json has format 2, and this release reads 1" in server.output
    assert processes.fingerprint(run_dir) == before


def test_frames_that_the_observer_compresses_reach_the_released_server(user, wheel, run_dir):
    port = processes.free_ports(1)
    address = f"127.0.0.1:{port}"
    with released_server(user, wheel, run_dir, port) as server:
        server.says("Serving at")
        use_frames.write(address)
        with released_client(user, wheel, address, "read") as client:
            assert json.loads(client.succeeds().stdout) == EVERY_START


def test_reverbs_own_client_decodes_frames_that_are_packed_on_disk(run_dir):
    with serving(run_dir, storage="disk") as server:
        use_frames.write(server.address)
        client = reverb.Client(server.address)
        samples = list(client.sample("training_table", 20, emit_timesteps=False))
    assert list(run_dir.rglob("*.blocks"))
    for sample in samples:
        frames, rewards, _, row_numbers, *_ = sample.data  # The columns are sorted by name.
        is_real = row_numbers >= 0
        expected = [use_frames.frame(int(reward)) for reward in rewards[is_real]]
        assert np.array_equal(frames[is_real], expected)


def test_a_released_journal_of_frames_moves_to_disk_whole(user):
    user.copy("pixels")
    run_dir = user.folder / "pixels"
    config = readings.read_yaml(run_dir / "resolved_config.yaml")
    config["replay"] |= {"storage": "disk", "capacity_steps": 400}
    (run_dir / "resolved_config.yaml").write_text(json.dumps(config))
    for _ in range(2):  # The first start reads the messages, and the second the archive.
        assert user.served_replay("pixels") == readings.recorded("pixels")["served_replay"]
        assert not list(run_dir.rglob("*.segment"))
