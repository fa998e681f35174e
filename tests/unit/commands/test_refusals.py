"""Flags that are each valid, but that a command refuses before it starts or changes anything."""

import shutil
import threading
from pathlib import Path

import pytest

from actors import command as actors
from sluice.commands import export, train
from sluice_client.errors import ConfigError
from sluice_core.processes.flags import Flags

RELEASED_RUN = Path(__file__).resolve().parents[2] / "released/data/run_format_1"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def refusal(module, line):
    flags = Flags()
    module.COMMAND.define(flags)
    flags.parse("sluice", line.split())
    stopped = threading.Event()
    stopped.set()
    with pytest.raises(ConfigError) as error:
        module.COMMAND.run(flags, stopped)
    return str(error.value)


def test_export_replaces_an_earlier_export_but_no_other_files():
    Path("policy").mkdir()
    Path("policy/saved_model.pb").touch()
    assert "--run_dir is missing" in refusal(export, "--saved_model=policy")
    Path("policy/notes.txt").touch()
    assert "holds other files" in refusal(export, "--saved_model=policy")
    assert "holds other files" in refusal(export, "--saved_model=policy/notes.txt")


def test_export_does_not_replace_the_working_folder_even_if_it_is_empty():
    assert "holds other files" in refusal(export, "--saved_model=.")


def test_export_does_not_write_a_file_into_the_folder_that_it_replaces():
    assert "lies inside" in refusal(export, "--saved_model=policy --output=policy/policy.onnx")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--episodes=3", "go with --inference_only"),
        ("--run_dir=run", "go with --inference_only"),
        ("--inference_only", "either --run_dir or --server_address"),
        ("--inference_only --run_dir=run --server_address=127.0.0.1:1", "Give one"),
        ("--inference_only --run_dir=run --num_actors=2", "runs one process"),
        ("--inference_only --run_dir=run --episodes=", "--episodes is missing"),
    ],
)
def test_actors_refuse_flags_that_do_not_go_together(line, message):
    assert message in refusal(actors, line)


def test_fresh_does_not_move_the_run_that_the_new_one_starts_from():
    shutil.copytree(RELEASED_RUN, "run")
    line = "--run_dir=run --fresh --set=learner.init_from=run"
    assert "that --fresh would move" in refusal(train, line)
    assert not list(Path("run").glob("previous-*"))
