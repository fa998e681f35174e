import json
import shutil

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams import metadata as hparams

from learner.progress.counters import Progress
from learner.reporting import system_figures
from learner.reporting.best_checkpoint import BestCheckpoint
from learner.reporting.metrics import MetricsLog
from learner.reporting.throughput import ThroughputMeter
from sluice_core.config import loader
from sluice_core.evaluation.results import write_result
from sluice_core.monitoring.figures import Figure
from sluice_core.runs import checkpoints, storage


def test_the_step_rate_spans_at_least_a_second_so_that_a_burst_is_no_spike():
    rate = ThroughputMeter(steps=500, now=10.0)
    assert rate.measure(600, now=12.0) == 50
    assert rate.measure(1000, now=12.5) == 200
    assert rate.measure(1100, now=13.0) == 500


def test_system_figures_are_summed_over_shards_and_averaged_over_actors():
    found = [
        Figure("table_steps", 10, "training_table"),
        Figure("table_steps", 30, "training_table"),
        Figure("actor_flush_calls", 10),
        Figure("actor_flush_calls", 30),
    ]
    expected = {"table/steps/training_table": 40, "actor/flush_calls": 20}
    assert system_figures.combine(found) == expected


def test_tensorboard_has_the_configs_keys_as_hyperparameters(tmp_path):
    log = MetricsLog(tmp_path, start_number=0, env_steps=0)
    log.write_hyperparameters(loader.load("dqn_cartpole"))
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    (content,) = events.PluginTagToContent(hparams.PLUGIN_NAME).values()
    found = hparams.parse_session_start_info_plugin_data(content).hparams
    assert found["agent.learning_rate"].number_value == 1e-3
    assert found["env.id"].string_value == "CartPole-v1"
    assert found["agent.hidden_sizes"].string_value == "[64, 64]"
    assert found["agent.double"].bool_value


def test_a_line_that_a_crash_left_unfinished_is_dropped_at_the_next_start(tmp_path):
    path = tmp_path / "metrics.jsonl"
    MetricsLog(tmp_path, start_number=0, env_steps=0).write({"env_steps": 5, "mean_return": None})
    path.write_text(path.read_text() + '{"version": 1, "ti')
    MetricsLog(tmp_path, start_number=1, env_steps=5).write({"env_steps": 9, "mean_return": 1.5})
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    assert [(line["start"], line["env_steps"]) for line in lines] == [(0, 5), (1, 9)]


def test_an_evaluation_stands_for_the_run_only_until_its_next_step_or_update(tmp_path):
    log = MetricsLog(tmp_path, start_number=0, env_steps=0)
    assert not log.has_evaluated(Progress(env_steps=5, updates=2))
    log.write_evaluation({"env_steps": 5, "updates": 2, "mean_return": 1.0})
    assert log.has_evaluated(Progress(env_steps=5, updates=2))
    assert not log.has_evaluated(Progress(env_steps=5, updates=3))
    assert not log.has_evaluated(Progress(env_steps=6, updates=2))


def offer(run_dir, number, mean_return, conditions="usual"):
    """Whether a new checkpoint with this evaluation becomes the best."""
    staged = run_dir / checkpoints.FOLDER / "staged"
    staged.mkdir(parents=True)
    (staged / "arrays.npz").write_bytes(b"weights")
    checkpoint = staged.with_name(f"{number}-step-{number}")
    storage.commit_folder(staged, checkpoint, checkpoints.VERSION, {"state": {}})
    best = BestCheckpoint(run_dir)
    candidate = best.copy_candidate(checkpoint)
    result = {"mean_return": mean_return, "conditions": conditions}
    write_result(candidate, result)
    return best.keep_if_best(candidate, result)


def best_names(run_dir):
    return [path.name for path in checkpoints.best_paths(run_dir)]


@pytest.mark.parametrize(("mean_return", "best"), [(4, "1-step-1"), (5, "2-step-2")])
def test_the_best_checkpoint_gives_way_to_one_that_is_at_least_as_good(tmp_path, mean_return, best):
    assert offer(tmp_path, 1, mean_return=5)
    assert offer(tmp_path, 2, mean_return) == (best == "2-step-2")
    assert best_names(tmp_path) == [best]


def test_the_best_checkpoint_stays_when_a_resumed_run_evaluates_it_again(tmp_path):
    offer(tmp_path, 1, mean_return=5)
    shutil.rmtree(tmp_path / "checkpoints/1-step-1")
    assert not offer(tmp_path, 1, mean_return=5)
    assert best_names(tmp_path) == ["1-step-1"]


def test_a_best_that_was_evaluated_under_other_conditions_is_kept_aside(tmp_path):
    offer(tmp_path, 1, mean_return=5)
    assert offer(tmp_path, 2, mean_return=0, conditions="harder")
    assert best_names(tmp_path) == ["2-step-2"]
    assert (tmp_path / "checkpoints/best/earlier-1-step-1").is_dir()


def test_a_damaged_best_is_kept_aside_and_replaced(tmp_path):
    offer(tmp_path, 1, mean_return=5)
    (tmp_path / "checkpoints/best/1-step-1/arrays.npz").write_bytes(b"damage")
    assert offer(tmp_path, 2, mean_return=0)
    assert best_names(tmp_path) == ["2-step-2"]
    assert len(list(tmp_path.glob("checkpoints/best/damaged/*"))) == 1
