import numpy as np
import pytest

from sluice import ReplayServer
from sluice_core.runs import checkpoints
from tests.support import processes
from tests.support.in_process import learner_on, system, train
from tests.support.processes import report, tiny


def test_a_resume_carries_the_curve_on_from_its_last_value(run_dir):
    env = {"id": "tests.toy_envs:ShortOrLong-v0"}
    changes = {"agent__rollout_steps": 1000, "agent__epochs": 1, "learner__max_steps": 5000}
    train(run_dir, tiny("ppo", env=env, **changes))
    changes |= {"learner__max_steps": 8000, "actors__envs_per_actor": 16}
    train(run_dir, tiny("ppo", env=env, **changes))
    returns = [line["mean_return"] for line in processes.metrics(run_dir)]
    assert returns[4] is not None and returns[4:] == [returns[4]] * 4


@pytest.mark.long
def test_a_curriculum_moves_by_return_and_progress_and_its_stage_survives_a_resume(run_dir):
    def paying(value):
        return {"parameters": {"pay": {"type": "constant", "value": value}}}

    stages = [{"at_return": 5, **paying(-1)}, {"at_return": 4, "at_progress": 0.9, **paying(3)}]
    env = {"id": "tests.toy_envs:Film-v0", "randomize": {**paying(1), "curriculum": stages}}
    assert train(run_dir, tiny("ppo", env=env, learner__max_steps=960)).state["stage"] == 2
    lines = processes.metrics(run_dir)
    # The returns of 5 that opened the first stage do not open the second too.
    assert [line["stage"] for line in lines] == [0] + [1] * 7 + [2] * 2
    assert lines[7]["mean_return"] == -5
    with system(run_dir, tiny("ppo", env=env, learner__max_steps=1500)) as (learner, _):
        learner.train()
    assert {line["stage"] for line in processes.metrics(run_dir)[10:]} == {2}
    flags = "eval", f"--run_dir={run_dir}", "--episodes=1"
    assert processes.metrics(run_dir)[-1]["mean_return"] == report(*flags)["mean_return"] == 15
    assert report(*flags, "--set=env.randomize.parameters.pay.value=7")["mean_return"] == 35


def test_the_best_checkpoint_outlasts_pruning_and_a_resume(run_dir):
    config = tiny(
        "ppo", learner__eval_interval=96, learner__keep_checkpoints=1, learner__max_steps=96
    )
    config["env"] = {"id": "Pendulum-v1", "max_episode_steps": 20}
    config["agent"]["learning_rate"] = 0.1
    for steps in (96, 192, 288):
        config["learner"]["max_steps"] = steps
        train(run_dir, config)
    lines = processes.metrics(run_dir, "evaluations.jsonl")
    scores = [line["mean_return"] for line in lines]
    is_best_so_far = scores == np.maximum.accumulate(scores)
    assert [line["best"] for line in lines] == is_best_so_far.tolist()
    assert len(lines) == 3 and len(checkpoints.best_paths(run_dir)) == 1
    assert checkpoints.choose(run_dir, "best").state["env_steps"] == 96 * (np.argmax(scores) + 1)


@pytest.mark.long
def test_an_evaluation_that_hangs_is_given_up_and_made_at_the_next_start(tmp_path, run_dir, caplog):
    kwargs = {"fault": "hang_with_gil", "fault_at": 100, "once": str(tmp_path / "once")}
    config = tiny(
        "ppo",
        env__kwargs=kwargs,
        env__step_timeout_seconds=0.5,
        learner__max_steps=96,
        learner__eval_interval=96,
        learner__eval_episodes=40,
    )
    train(run_dir, config)
    assert "An evaluation hung" in caplog.text and not checkpoints.best_paths(run_dir)
    with ReplayServer(config) as server, learner_on(server.address, run_dir, config) as learner:
        learner.train()
    assert [line["mean_return"] for line in processes.metrics(run_dir, "evaluations.jsonl")] == [3]
