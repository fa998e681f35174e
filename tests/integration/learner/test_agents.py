import threading

import msgspec
import numpy as np
import pytest

from learner.algorithms import registry
from learner.saving import export
from sluice_client.errors import ConfigError
from sluice_core.evaluation import episodes
from sluice_core.runs import checkpoints
from tests.support import processes
from tests.support.in_process import system, task_of, train
from tests.support.processes import ROOT, finished, report, tiny

CARTPOLE = {"id": "CartPole-v1"}


def custom(factory, **agent):
    config = tiny("sac", env=CARTPOLE, replay__sequence_length=4)
    del config["agent"]["hidden_sizes"]
    config["agent"] |= {
        "type": "custom",
        "factory": f"tests.support.user_agents:{factory}",
        **agent,
    }
    return config


@pytest.mark.parametrize(("size", "least", "most"), [(16, 0.95, 1), (None, 0.35, 0.65)])
@pytest.mark.long
def test_only_a_recurrent_policy_recalls_a_cue(run_dir, size, least, most):
    config = tiny(
        "ppo",
        env={"id": "tests.toy_envs:Recall-v0"},
        agent__recurrent_size=size,
        agent__recurrent_steps=8,
        agent__rollout_steps=500,
        agent__batch_size=128,
        agent__epochs=4,
        agent__learning_rate=0.01,
        actors__envs_per_actor=8,
        learner__max_steps=8000,
    )
    train(run_dir, config)
    assert max(line["first_ratio_error"] for line in processes.metrics(run_dir)) < 1e-4
    assert least <= report("eval", f"--run_dir={run_dir}", "--episodes=200")["mean_return"] <= most


def test_a_recurrent_update_sees_the_states_that_the_actors_had(run_dir):
    config = tiny(
        "ppo",
        env=CARTPOLE,
        agent__recurrent_size=6,
        agent__recurrent_steps=16,
        agent__rollout_steps=100,
        agent__learning_rate=1e-12,
        agent__clip_ratio=1e-5,
    )
    with system(run_dir, config) as (learner, _):
        kernel = learner._trainer.weights["actor/1/kernel"]
        kernel.assign(100 * kernel)  # So that a wrong state would change the probabilities.
        learner.train()
    assert {line["clip_fraction"] for line in processes.metrics(run_dir)} == {0}


def test_each_dqn_actor_explores_at_its_own_rate_and_evaluation_not_at_all():
    task = task_of(tiny("dqn", env=CARTPOLE, agent__epsilon_exponent=2))
    dqn = registry.build(task)
    seen = [np.zeros((40_000, 4), np.float32)]

    def share_of_other_actions(rng, rank):
        player = task.make_policy(dqn.policy.serialize())
        return np.mean(player.act(seen, rng, rank)["action"] != player.act(seen, None)["action"])

    rng = np.random.default_rng(0)
    assert share_of_other_actions(rng, 1) == pytest.approx(0.5, rel=0.05)  # In the warm-up.
    dqn.weights["untrained"].assign(0)
    shares = [share_of_other_actions(rng, rank) for rank in (0, 0.5, 1)]
    assert shares == pytest.approx([0.4 / 2, 0.4**2 / 2, 0.4**3 / 2], rel=0.1)


@pytest.mark.parametrize(("double", "target"), [(True, 1 + 0.5 * 10), (False, 1 + 0.5 * 30)])
def test_double_dqn_values_the_online_networks_choice_by_the_target_network(double, target):
    changes = {
        "agent__double": double,
        "agent__loss": "huber",
        "agent__hidden_sizes": [],
        "replay__prioritized": True,
    }
    dqn = registry.build(task_of(tiny("dqn", env=CARTPOLE, **changes)))
    dqn.weights["q/0/bias"].assign([2, 1, -1])  # A value, and two advantages: Q is 3 and 1.
    dqn.weights["target/0/bias"].assign([20, 0, 20])  # 10 and 30.
    ones = np.ones((1, 16), np.float32)
    blank = np.zeros((1, 16, 4), np.float32)
    batch = {"before/0": blank, "after/0": blank, "action": np.ones((1, 16), np.int64)}
    metrics, errors = dqn.learn(
        batch | {"reward": ones, "discount": ones / 2, "weight": ones / 4}, 1
    )
    assert errors == pytest.approx(ones * (target - 1))
    assert metrics["q_loss"] == pytest.approx((target - 1.5) / 4)  # Huber's, weighted.


@pytest.mark.long
def test_the_td3_example_trains_resumes_and_exports(tmp_path, run_dir, monkeypatch):
    assert len((ROOT / "examples/td3.py").read_text().splitlines()) < 60
    flags = "--config=td3.yaml", f"--run_dir={run_dir}", "--max_steps=1100", "--num_actors=1"
    finished("train", *flags, "--set=learner.compile=false", cwd=ROOT / "examples").succeeds()
    monkeypatch.syspath_prepend(ROOT / "examples")
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "examples"))
    before = checkpoints.latest(run_dir)
    arrays = before.arrays()
    config = msgspec.to_builtins(before.config())
    config["learner"]["max_steps"] = 1200
    with system(run_dir, config) as (learner, _):
        assert all(np.array_equal(v, arrays[k]) for k, v in learner._trainer.weights.items())
        learner.train()
    after = checkpoints.latest(run_dir)
    assert (after.state["replay_steps"], after.state["updates"]) == (1200, 200)
    assert after.policy() != before.policy()
    export.Export(task_of(config), after).write_onnx(tmp_path / "p.onnx")
    monkeypatch.delenv("PYTHONPATH")  # The file needs no factory.
    exported = report("eval", f"--policy={tmp_path / 'p.onnx'}", "--episodes=1")
    task = task_of(config)
    in_tensorflow = episodes.play(task, task.make_policy(after.policy()), 1, threading.Event())
    assert exported["mean_return"] == pytest.approx(in_tensorflow["mean_return"], rel=0.01)


@pytest.mark.long
def test_a_policy_that_onnx_cannot_hold_trains_and_exports_as_a_saved_model(tmp_path, run_dir):
    config = custom("dqn_without_onnx")
    before = train(run_dir, config)
    task = task_of(config)
    restored = registry.build(task)
    assert len(restored.weights) == len(before.arrays()) > 16  # With the optimizer's slots.
    exporter = export.Export(task, before)
    exporter.write_saved_model(tmp_path / "policy")
    with pytest.raises(ConfigError, match="Use --saved_model"):
        exporter.write_onnx(tmp_path / "p.onnx")
    first = checkpoints.verify(checkpoints.paths(run_dir)[0])
    assert first.policy() != before.policy()


@pytest.mark.parametrize(
    "config",
    [
        custom("recurrent_dqn"),
        custom("ppo", rollout_steps=100),
    ],
)
@pytest.mark.long
def test_agents_with_a_state_or_with_policy_info_train(run_dir, config):
    checkpoint = train(run_dir, config)
    assert checkpoint.state["updates"] >= 4 and np.isfinite(processes.metrics(run_dir)[-1]["loss"])


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (custom("not_an_agent"), "must return a TFAgent"),
        (custom("missing"), "no class or function 'missing'"),
        (custom("ppo", kwargs={"size": 1}), "unexpected keyword argument 'size'"),
    ],
)
def test_a_factory_that_cannot_work_is_refused(config, message):
    with pytest.raises(ConfigError, match=message):
        task_of(config)


@pytest.mark.long
def test_offline_updates_train_on_saved_replay_and_collect_nothing(tmp_path, run_dir):
    config = tiny("sac")
    train(tmp_path / "source", config)
    data = tmp_path / "steps.npz"
    flag = processes.config_flag(tmp_path, config)
    finished("export-replay", f"--run_dir={tmp_path / 'source'}", f"--output={data}").succeeds()
    finished("import-replay", flag, f"--dataset={data}", f"--run_dir={run_dir}").succeeds()
    offline = "--set=learner.offline_updates=110", "--max_steps=0"
    finished("train", flag, f"--run_dir={run_dir}", *offline).succeeds()
    saved = report("inspect", f"--run_dir={run_dir}")
    assert (saved["env_steps"], saved["updates"], saved["replay"]["steps"]) == (0, 110, 400)
    assert [line["updates"] for line in processes.metrics(run_dir)] == [52, 100, 110]
