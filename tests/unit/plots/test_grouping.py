"""Finding the runs under a folder, grouping their seeds, and naming the groups."""

import pytest

from sluice.plots import grouping, labels
from sluice_client.errors import ConfigError
from tests.support.run_logs import write_log, write_run


def legend(*folders, separate=False):
    return labels.group_labels(grouping.read_groups(folders, "steps", separate=separate))


def test_the_seeds_of_each_config_are_named_after_their_folder(tmp_path):
    for seed in range(3):
        write_run(tmp_path / f"ppo/seed-{seed}", seed, learner__log_interval=10 + seed)
    write_run(tmp_path / "dqn/seed-4", 4, "dqn_cartpole")
    write_run(tmp_path / "sac", 0, "sac_pendulum")
    assert legend(tmp_path) == ["dqn (seed-4)", "ppo (3 seeds)", "sac"]
    assert legend(tmp_path / "ppo", separate=True) == ["seed-0", "seed-1", "seed-2"]


def test_configs_in_one_folder_are_named_by_what_tells_them_apart(tmp_path):
    for seed in range(2):
        write_run(tmp_path / f"sweep/a{seed}", seed, agent__gamma=0.5)
        write_run(tmp_path / f"sweep/b{seed}", seed, agent__gamma=0.75)
    assert legend(tmp_path) == [f"sweep: agent.gamma={gamma} (2 seeds)" for gamma in (0.5, 0.75)]


def test_runs_that_are_named_one_by_one_stay_apart(tmp_path):
    for seed, name in enumerate("ab"):
        write_run(tmp_path / name, seed)
    assert legend(tmp_path / "a", tmp_path / "b") == ["a", "b"]


def test_a_repeated_experiment_is_not_mixed_with_the_first(tmp_path):
    for name in ("new", "old"):
        for seed in range(2):
            write_run(tmp_path / name / f"seed-{seed}", seed)
    assert legend(tmp_path) == ["new (2 seeds)", "old (2 seeds)"]


def test_runs_put_aside_linked_twice_or_not_begun_are_no_seeds(tmp_path, caplog):
    parent = tmp_path / "runs"
    for seed in range(2):
        write_run(parent / f"seed-{seed}", seed)
    write_run(parent / "seed-2/previous-20260101-000000", 2)
    write_run(parent / "seed-3", 3, points=[])
    (parent / "the-latest").symlink_to(parent / "seed-1")
    assert legend(parent) == ["runs (2 seeds)"]
    assert "seed-3, which has no figures yet" in caplog.text


def test_runs_without_a_config_are_drawn_alone(tmp_path):
    for name in "ab":
        write_log(tmp_path / name, [(0, 100, 1)])
    assert legend(tmp_path) == ["a", "b"]


def test_a_folder_whose_runs_have_no_figures_is_refused(tmp_path):
    write_run(tmp_path / "seed-0", 0, points=[])
    with pytest.raises(ConfigError, match="has figures yet"):
        legend(tmp_path)
