import collections
import heapq

import msgspec
import numpy as np
import pytest

from learner import curve
from learner.algorithm import Progress
from replay_server.cohorts import Cohorts
from sluice import ReplayServer
from sluice_core import checkpoints
from sluice_core.layout import Field, Kind, Layout
from sluice_core.message import Episode, Header, Message
from tests import processes
from tests.in_process import learner_on, system, train
from tests.processes import report, tiny


def row(writer, kind, total=None):
    """The message of an actor with one environment, for a reset or for an episode's last step."""
    episodes = () if total is None else (Episode(0, total, total),)
    header = Header(writer=writer, name="", sequence=1, steps=0, calls=1, first_rows=(0,),
                    layout=msgspec.Raw(), episodes=episodes)  # fmt: skip
    ends = {"terminated": np.array([[total is not None]]), "truncated": np.array([[False]])}
    return Message(
        header,
        Layout("gymnasium", tuple(Field((name,), "bool") for name in ends)),
        np.array([[kind.value]]),
        ends,
    )


def collect(rng, envs, calls, progress, latest):
    """Yields the curve and the plain mean after each call on which an episode ends."""
    cohorts, ends, counted = Cohorts(), [(0, env, None) for env in range(envs)], -1
    while (now := ends[0][0]) <= calls:
        _, env, total = heapq.heappop(ends)
        if total is not None:
            cohorts.add(row(env, Kind.STEP, total), envs)
            latest.append(total)
        cohorts.add(row(env, Kind.RESET), envs)
        length = int(rng.choice([20, 500]))
        heapq.heappush(ends, (now + length, env, length))
        for cohort in (cohort for cohort in cohorts.reported if cohort.number > counted):
            curve.add(progress, cohort)
            counted = cohort.number
        if total is not None:
            yield now, curve.mean_return(progress), np.mean(latest)


def test_the_curve_has_no_dip_after_a_resume_with_16_environments_where_a_plain_mean_has():
    times, seen = (100, 499, 600, 1100), []
    for seed in range(200):
        rng, progress, latest = (
            np.random.default_rng(seed),
            Progress(),
            collections.deque(maxlen=20),
        )
        before = list(collect(rng, 2, 4000, progress, latest))[-1]
        after = [(0, *before[1:]), *collect(rng, 16, times[-1], progress, latest)]
        seen.append([[p for p in after if p[0] <= time][-1][1:] for time in times])
    ours, plain = np.mean(seen, axis=0).T
    assert ours == pytest.approx(260, abs=12)  # About three standard errors.
    assert plain[0] < 100


def test_an_actor_that_leaves_takes_its_short_episodes_out_with_its_long_one():
    cohorts = Cohorts()
    for writer, total in ((1, 20), (1, None), (2, 500), (2, 20)):
        cohorts.add(row(writer, Kind.RESET), 2)
        if total is not None:
            cohorts.add(row(writer, Kind.STEP, total), 2)
    assert not cohorts.reported
    cohorts.abandon(1)
    assert [(c.episodes, c.mean_return) for c in cohorts.reported] == [(2, 260)]


def test_a_resume_carries_the_curve_on_from_its_last_value(run_dir):
    env = {"id": "tests.toy_envs:ShortOrLong-v0"}
    changes = {"agent__rollout_steps": 1000, "agent__epochs": 1, "learner__max_steps": 5000}
    train(run_dir, tiny("ppo", env=env, **changes))
    changes |= {"learner__max_steps": 8000, "actors__envs_per_actor": 16}
    train(run_dir, tiny("ppo", env=env, **changes))
    returns = [line["mean_return"] for line in processes.metrics(run_dir)]
    assert returns[4] is not None and returns[4:] == [returns[4]] * 4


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
    for steps in (96, 192, 288):
        config["learner"]["max_steps"], config["agent"]["learning_rate"] = steps, 0.1
        train(run_dir, config)
    lines = processes.metrics(run_dir, "evaluations.jsonl")
    scores = [line["mean_return"] for line in lines]
    assert [line["best"] for line in lines] == [
        s >= max(scores[: i + 1]) for i, s in enumerate(scores)
    ]
    assert len(lines) == 3 and len(checkpoints.best_paths(run_dir)) == 1
    assert checkpoints.choose(run_dir, "best").state["env_steps"] == 96 * (np.argmax(scores) + 1)


def test_an_evaluation_that_hangs_is_given_up_and_made_at_the_next_start(tmp_path, run_dir, caplog):
    kwargs = {"fault": "hang_with_gil", "fault_at": 100, "once": str(tmp_path / "once")}
    config = tiny("ppo", env__kwargs=kwargs, env__step_timeout_seconds=0.5, learner__max_steps=96,
                  learner__eval_interval=96, learner__eval_episodes=40)  # fmt: skip
    train(run_dir, config)
    assert "An evaluation hung" in caplog.text and not checkpoints.best_paths(run_dir)
    with ReplayServer(config) as server, learner_on(server.address, run_dir, config) as learner:
        learner.train()
    assert [line["mean_return"] for line in processes.metrics(run_dir, "evaluations.jsonl")] == [3]
