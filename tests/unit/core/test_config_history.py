"""Which config made which steps of a run."""

import shutil

from sluice.local_run.folder import claimed_run_folder
from sluice_core.config import loader, settings
from sluice_core.config.loader import Override
from sluice_core.runs import checkpoints, config_history, run_folder
from tests.support.processes import ROOT, tiny


def test_each_key_that_differs_is_described_with_both_values():
    before = loader.load(tiny("ppo"))
    after = loader.load(tiny("ppo", seed=4, agent__gamma=0.5, env__kwargs={"length": 9}))
    assert settings.changes(before, before) == []
    assert settings.changes(before, after) == [
        "seed: 0 -> 4",
        'env.kwargs: {} -> {"length": 9}',
        "agent.gamma: 0.99 -> 0.5",
    ]


def test_each_start_keeps_its_config_and_so_does_a_run_that_had_no_history(run_dir):
    shutil.copytree(ROOT / "tests/released/data/run_format_1", run_dir)
    resumed = checkpoints.require_latest(run_dir)
    for start in (7, 8):
        config = loader.load(resumed.config_path, [Override("seed", start)])
        config_history.record(run_dir, config, start, resumed)
    files = (run_dir / config_history.FOLDER).iterdir()
    assert {path.name: loader.load(path).seed for path in files} == {
        "start-0000-up-to-step-400.yaml": 0,
        "start-0007-from-step-400.yaml": 7,
        "start-0008-from-step-400.yaml": 8,
    }
    assert loader.load(run_dir / run_folder.CONFIG).seed == 8


def test_sluice_train_gives_its_roles_the_new_config_and_leaves_the_saved_one(run_dir):
    shutil.copytree(ROOT / "tests/released/data/run_format_1", run_dir)
    config = loader.load(run_dir / run_folder.CONFIG, [Override("seed", 7)])
    with claimed_run_folder(run_dir, config, fresh=False) as config_file:
        assert loader.load(config_file) == config
    assert loader.load(run_dir / run_folder.CONFIG).seed == 0
    assert not config_file.exists()


def test_starting_over_moves_the_replay_of_every_shard_aside(run_dir):
    (run_dir / "shard-1" / "replay").mkdir(parents=True)
    (run_dir / "shard-2-notes").mkdir()
    with claimed_run_folder(run_dir, loader.load(tiny("ppo")), fresh=True):
        assert [path.name for path in run_dir.glob("shard-*")] == ["shard-2-notes"]
        assert len(list(run_dir.glob("previous-*/shard-1/replay"))) == 1
