"""`status`, the metrics, `inspect` and `export-replay` show each named buffer."""

import contextlib
import io
import json
import shutil
import urllib.request

import numpy as np
import pytest
from rich.console import Console

from sluice.commands import export_replay, inspect, status
from sluice.inspection import inspect_run
from sluice.status import view
from sluice_client import Buffer, Reader, Weights, Writer
from sluice_client.errors import ConfigError
from sluice_core.runs import storage
from tests.support import processes
from tests.support.client_rows import read, write
from tests.support.datasets import run_command
from tests.support.processes import config_flag, role, until
from tests.support.servers import server_in_this_process

LONG_NAME = "a_very_long_name_" * 3
BUFFERS = {
    "rollouts": {"queue": True, "capacity_steps": 100},
    "online": {"warmup_steps": 20, "samples_per_insert": 4, "slack_samples": 40},
    "demos": {"capacity_steps": 1000},
    LONG_NAME: {},
}
CONFIG = {"replay": {"buffers": BUFFERS}}
# The names are those that an export uses for arrays of its own.
DEMOS = {
    "last": np.arange(60).reshape(30, 2),
    "stream": [np.arange(180, dtype=np.float16).reshape(30, 2, 3), np.zeros((30, 2, 0))],
    "a/b": {"reward": np.resize([np.nan, -0.0, np.inf], (30, 2))},
}
DEMOS_END = DEMOS["last"] % 7 == 0


def status_of(address):
    return json.loads(run_command(status, f"--server_address={address}", "--json"))


def shown(report):
    console = Console(file=io.StringIO(), width=80)
    console.print(view.render(report))
    return console.file.getvalue()


def export(run_dir, output, *flags):
    run_command(export_replay, f"--run_dir={run_dir}", f"--output={output}", *flags)
    return dict(np.load(output))


@pytest.fixture(scope="module")
def saved_run(tmp_path_factory):
    """The folder of a server that has stopped, with a queue half read and a buffer cleared."""
    run_dir = tmp_path_factory.mktemp("run")
    with server_in_this_process(CONFIG, run_dir=run_dir) as server:
        with Writer(server.address, buffer="demos", envs=2, flush_interval=4) as writer:
            writer.extend(DEMOS, DEMOS_END)
        write(server.address, "training_table", range(9))
        with Buffer(server.address) as buffer:
            buffer.clear()
        with Writer(server.address) as writer:
            writer.extend({"n": np.arange(3)})
        write(server.address, "rollouts", range(10))
        with Reader(server.address, buffer="rollouts", batch_size=10) as reader:
            read(reader)
        with Weights(server.address) as weights:
            weights.publish(0)
            weights.publish(np.zeros(100))
    return run_dir


def test_status_and_the_metrics_show_each_buffer_and_no_table_of_its_plumbing(tmp_path, port):
    address = f"127.0.0.1:{port}"
    metrics_port = processes.free_ports(1)
    flags = config_flag(tmp_path, CONFIG), f"--port={port}", f"--metrics_port={metrics_port}"
    with role("replay_server", *flags), Weights(address) as weights:
        weights.publish(0)
        write(address, "demos", range(250))
        write(address, "online", range(5))
        write(address, "training_table", range(7))
        report = status_of(address)
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def scrape():
            with contextlib.suppress(OSError):  # It starts to serve a moment after the buffers do.
                return direct.open(f"http://127.0.0.1:{metrics_port}/metrics").read().decode()

        page = until(scrape, "the metrics")

    assert set(report["tables"]) == {"inbox", "normalization_table", "training_table", *BUFFERS}
    assert report["tables"]["demos"]["fill"] == 0.25
    steps = {name: buffer["steps"] for name, buffer in report["buffers"].items()}
    assert steps == {"training_table": 7, "demos": 250, "online": 5, "rollouts": 0, LONG_NAME: 0}
    assert report["buffers"]["online"]["readers_held_by"] == "warmup_steps"
    assert (report["total_steps"], report["weights"]) == (262, {"policy": 1})
    assert not report["restoring"] and report["bottleneck"] is None

    text = shown(report)
    rows = {line.split()[0]: line.split() for line in text.splitlines() if line.strip()}
    assert rows["demos"][1:3] == ["250", "25%"] and rows["online"][-1] == "readers"
    assert text.count("…") == 1 and "weights: policy (version 1)" in text

    for name, count in steps.items():
        assert f'sluice_table_steps{{table="{name}"}} {count}.0' in page
    assert "sluice_server_steps_total 262.0" in page and "sluice/" not in page + text


@pytest.mark.parametrize(
    ("buffer", "cause"), [("rollouts", "queue"), ("online", "samples_per_insert")]
)
def test_status_names_the_setting_that_holds_writers_back(buffer, cause):
    with server_in_this_process(CONFIG) as server, Writer(server.address, buffer=buffer) as writer:
        rows_that_fit = 100 if cause == "queue" else 30
        writer.extend({"n": np.arange(rows_that_fit)})
        writer.flush()
        report = status_of(server.address)
    assert report["buffers"][buffer]["writers_held_by"] == cause
    assert [actor["buffer"] for actor in report["actors"]] == [buffer]
    *_, verdict, advice = shown(report).splitlines()
    assert verdict.startswith(f"bottleneck: {cause} (") and f"replay.buffers.{buffer}." in advice


def test_inspect_lists_each_buffer_and_the_weights(saved_run):
    report = inspect_run(saved_run)
    steps = {name: journal["steps"] for name, journal in report["buffers"].items()}
    assert steps == {"demos": 60, "rollouts": 10, "online": 0, LONG_NAME: 0}
    assert (report["replay"]["steps"], report["replay"]["total_steps"]) == (3, 12)
    assert report["ok"] and report["weights"]["policy"]["version"] == 2
    text = run_command(inspect, f"--run_dir={saved_run}")
    assert "\nbuffer demos: 60 steps" in text and "\nweights policy: version 2, " in text


@pytest.mark.parametrize(
    "pattern",
    [
        "buffers/demos/journal/*.segment",
        "buffers/demos/journal/index.json",
        "buffers/rollouts/queue.json",
        "weights/policy.weights",
    ],
)
def test_inspect_reports_a_damaged_file_and_lists_it_once_it_is_set_aside(
    saved_run, run_dir, pattern
):
    shutil.copytree(saved_run, run_dir)
    [path] = (run_dir / "replay").glob(pattern)
    path.write_bytes(path.read_bytes()[:-1])
    [problem] = inspect_run(run_dir)["problems"]
    assert str(path) in problem
    kept_as = storage.set_aside(path)
    assert inspect_run(run_dir)["set_aside"] == [str(kept_as)]


def test_a_writers_rows_are_exported_exactly_by_environment_under_their_own_names(
    saved_run, tmp_path
):
    arrays = export(saved_run, tmp_path / "demos.npz", "--buffer=demos")
    written = {
        "data/last": DEMOS["last"],
        "data/stream/0": DEMOS["stream"][0],
        "data/stream/1": DEMOS["stream"][1],
        "data/a%2Fb/reward": DEMOS["a/b"]["reward"],
        "last": DEMOS_END,
    }
    assert set(arrays) == {*written, "stream", "row_number", "sluice_version", "sluice_nest"}
    for name, by_time in written.items():
        expected = np.concatenate([by_time[:, 0], by_time[:, 1]])
        assert (arrays[name].dtype, arrays[name].shape) == (expected.dtype, expected.shape)
        assert arrays[name].tobytes() == expected.tobytes()
    assert arrays["stream"].tolist() == [0] * 30 + [1] * 30
    assert arrays["row_number"].tolist() == [*range(30)] * 2


def test_training_table_is_the_default_and_its_cleared_rows_are_not_exported(saved_run, tmp_path):
    assert export(saved_run, tmp_path / "rows.npz")["data/n"].tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("buffer", "output", "complaint"),
    [
        ("demo", "a.npz", f"one of training_table, {LONG_NAME}, demos, online, rollouts"),
        ("../buffers/demos", "a.npz", "no saved buffer"),
        ("online", "a.npz", "online in .* holds no whole step"),
        ("demos", "demos-v0", "Minari's format needs .* --format=numpy"),
        ("training_table", "rows-v0", "Minari's format needs"),
    ],
)
def test_an_export_that_cannot_be_made_is_refused_in_one_line(
    saved_run, tmp_path, buffer, output, complaint
):
    with pytest.raises(ConfigError, match=complaint) as refusal:
        export(saved_run, tmp_path / output, f"--buffer={buffer}")
    assert "\n" not in str(refusal.value) and not list(tmp_path.iterdir())
