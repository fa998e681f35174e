"""Commands that are started on a saved run without `--config`."""

import shutil

from sluice_core.log_filter import HARMLESS_LINE
from tests.support import processes
from tests.support.processes import finished, sluice


def test_roles_resume_a_finished_run_quietly_show_what_changed_and_keep_its_config(run_dir, port):
    shutil.copytree(processes.ROOT / "tests/released/data/run_format_1", run_dir)
    saved = (run_dir / "resolved_config.yaml").read_bytes()
    flags = f"--server_address=127.0.0.1:{port}", "--set=agent.learning_rate=0.5"
    with sluice("server", f"--run_dir={run_dir}", f"--port={port}") as server:
        learner = finished("learner", f"--run_dir={run_dir}", *flags).succeeds()
        server.succeeds()
    lines = learner.output.splitlines()
    assert "Resuming from step 400" in learner.output
    assert lines[-1].startswith("400/400 steps")
    assert not any(map(HARMLESS_LINE.search, [*lines, *server.output.splitlines()]))
    changes = [line for line in lines if line.startswith("Changed")]
    assert changes == ["Changed since the checkpoint: agent.learning_rate: 0.0003 -> 0.5"]
    assert (run_dir / "resolved_config.yaml").read_bytes() == saved


def test_a_server_with_a_folder_of_its_own_remembers_its_config(run_dir, port):
    for flags in (["--config=ppo_cartpole", "--set=replay.capacity_steps=54321"], []):
        with sluice("server", f"--run_dir={run_dir}", f"--port={port}", *flags) as server:
            server.says("Serving")
            state = processes.until(lambda: processes.states(f"127.0.0.1:{port}")[0], "its state")
            assert state.capacity_steps == 54321
            server.popen.terminate()
            server.succeeds()
