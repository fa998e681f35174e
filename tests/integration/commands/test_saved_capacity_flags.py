"""A command that is given no capacity keeps that of its run folder."""

from sluice import ReplayServer
from tests.support import processes, steps


def test_a_server_keeps_the_saved_capacity_after_a_start_with_a_smaller_one(run_dir, tmp_path):
    with ReplayServer({"replay": {"capacity_steps": 1600}}, run_dir=run_dir) as server:
        steps.write(server, steps.episodes([800]), flush_interval=20)
    config = processes.config_flag(tmp_path, {"seed": 1})
    port = processes.free_ports(1)

    def capacity_with(*flags):
        with processes.sluice("server", f"--run_dir={run_dir}", f"--port={port}", *flags) as role:
            role.says("Serving at")
            state = processes.until(lambda: processes.states(f"127.0.0.1:{port}")[0], "its state")
            role.popen.terminate()
            role.succeeds()
        return state.capacity_steps

    assert capacity_with(config) == 1600
    assert capacity_with("--set=replay.capacity_steps=100") == 100
    assert capacity_with() == 1600
    assert len(processes.journaled(run_dir)) >= 40
