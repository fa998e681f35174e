import shutil
import threading

import numpy as np
import pytest
import tensorflow as tf

from learner.algorithms.ppo_networks import Inputs
from learner.coordination.coordinator import Coordinator
from learner.loops import on_policy
from learner.loops.transitions import TransitionExtractor
from learner.networks.features import Features
from sluice import ReplayServer, SequenceStream
from sluice_client.errors import SluiceError
from sluice_client.network.connection import Connection
from sluice_client.reading.decoding import decode
from sluice_client.wire.blocks import SOURCE, split_source
from sluice_core.runs import checkpoints
from tests.support import processes
from tests.support.in_process import system, task_of, train
from tests.support.processes import tiny


def same_arrays(first, second, prefix=""):
    """Whether two checkpoints agree in all arrays whose names begin with `prefix`."""
    ours = first.arrays()
    theirs = second.arrays()
    names = [name for name in ours if name.startswith(prefix)]
    assert names
    return all(np.array_equal(ours[name], theirs[name]) for name in names)


@pytest.mark.long
def test_ppo_ends_with_the_same_weights_whatever_the_flush_interval(tmp_path):
    def weights(name, **changes):
        changes = {"env": {"id": "CartPole-v1"}, "learner__compile": True, **changes}
        return train(tmp_path / name, tiny("ppo", **changes))

    first = weights("a", actors__flush_interval=1)
    assert same_arrays(first, weights("b", actors__flush_interval=7))
    assert same_arrays(first, weights("c", actors__flush_interval=1_000_000))
    assert not same_arrays(first, weights("d", seed=1), "actor")


def test_ppo_trains_only_on_the_current_version_with_a_first_ratio_of_one(run_dir):
    config = tiny("ppo", env={"id": "Pendulum-v1"}, actors__count=3, learner__max_steps=50 * 96)
    with system(run_dir, config) as (learner, _):
        learn = learner._trainer.learn
        versions = []

        def learn_and_look(rollout):
            writers = split_source(rollout.rows[SOURCE][rollout.steps])[0]
            assert len(rollout.steps) == 96 and len(set(writers)) == 3
            versions.append(set(rollout.rows["policy_version"][rollout.steps]))
            return learn(rollout)

        learner._trainer.learn = learn_and_look
        learner.train()
    assert versions == [{version} for version in range(50)]
    lines = processes.metrics(run_dir)
    assert lines[-1]["dropped_steps"] == 0 and max(m["first_ratio_error"] for m in lines) < 1e-4
    arrays = checkpoints.latest(run_dir).arrays()
    assert arrays["normalizer/observation/count"] > 4800 == arrays["reward_scaler/count"]


def test_ppo_stores_the_raw_action_and_its_probability_and_the_env_gets_it_clipped(run_dir):
    config = tiny("ppo", env__kwargs={"truncate": True}, agent__initial_log_std=1.0)
    with system(run_dir, config) as (learner, _):
        coordinator = learner._coordinator
        ppo = learner._trainer
        rollouts = on_policy.rollouts(
            coordinator, learner._progress, learner._task.config, ppo.policy
        )
        rollout = next(rollouts)
        coordinator.end("done")
    rows = rollout.rows
    at = rollout.steps
    raw = rows["action"][at]
    observed = rows["observation"]
    assert np.abs(raw[:, 0]).max() > 1
    assert (observed[at, 3] == np.clip(raw[:, 0], -1, 1)).all()
    distributions, _ = ppo._actor(Inputs(ppo._features([observed[at - 1]])))
    density = distributions["action"].log_prob(ppo._actor.from_replay(rows, at)["action"])
    assert rows["extras/log_probability"][at] == pytest.approx(density.numpy(), abs=1e-4)
    assert observed[at, 2].tolist() == [1, 2, 3] * 32 and (observed[at - 1, 2] < 3).all()
    assert rollout.continues.tolist() == [True, True, False] * 32


@pytest.mark.parametrize(
    ("agent", "observation", "action"),
    [
        ("ppo", "nested", "discrete"),
        ("ppo", "discrete", "integers"),
        ("ppo", "colour", "scalar"),
        ("ppo", "scalar", "unbounded"),
        ("sac", "nested", "matrix"),
        ("sac", "camera_and_state", "scalar"),
        ("dqn", "camera_and_state", "discrete"),
    ],
)
def test_any_space_trains_and_evaluates(run_dir, agent, observation, action):
    kwargs = {"observation": observation, "action": action}
    config = tiny(agent, env={"id": "tests.toy_envs:AnySpaces-v0", "kwargs": kwargs})
    assert train(run_dir, config).state["updates"] > 0
    assert max(m.get("first_ratio_error", 0) for m in processes.metrics(run_dir)) < 1e-4
    assert processes.report("eval", f"--run_dir={run_dir}", "--episodes=2")["mean_return"] == 7


def test_an_image_is_stored_as_bytes_and_scaled_in_the_network():
    kwargs = {"observation": "nested", "action": "scalar"}
    task = task_of(tiny("ppo", env={"id": "tests.toy_envs:AnySpaces-v0", "kwargs": kwargs}))
    camera = next(leaf for leaf in task.observations if leaf.keys == ("camera",))
    assert camera.field in task.layout.fields and camera.field.dtype == "uint8"
    images = np.uint8([0, 51, 255]).repeat(12).reshape(3, 4, 3, 1)
    assert Features([camera], task.agent, normalize=True)([images]).numpy()[:, 0] == pytest.approx(
        [0, 0.2, 1]
    )


@pytest.mark.parametrize("truncate", [False, True])
def test_sac_transitions_stay_inside_episodes_and_keep_to_steps_per_update(run_dir, truncate):
    config = tiny("sac", env__kwargs={"truncate": truncate}, agent__n_step=2, agent__gamma=0.5)
    with system(run_dir, config) as (learner, server), Connection(server.address) as connection:
        learner.train()
        block_format = learner._coordinator.block_format
        rows = decode(
            block_format, [chunk for chunk, _ in connection.draw("training_table", 20, 30)]
        )
        with SequenceStream(server, sequence_length=2, batch_size=300) as stream:
            pairs = next(iter(stream.as_dataset().as_numpy_iterator()))
    extractor = TransitionExtractor(block_format, learner._task.observations, n_step=2, gamma=0.5)
    batch = extractor.gather(rows, extractor.starts(rows))
    columns = (batch["before/0"][:, 2], batch["after/0"][:, 2], batch["reward"], batch["discount"])
    expected = {(0, 2, 1.5, 0.25), (1, 3, 1.5, 0.25 * truncate), (2, 3, 1, 0.5 * truncate)}
    assert set(zip(*columns, strict=True)) == expected
    firsts = (pairs.step_type, pairs.next_step_type, pairs.discount, pairs.observation[..., 2])
    seen = set(zip(*(column[:, 0] for column in firsts), strict=True))
    assert seen == {(0, 1, 1, 0), (1, 1, 1, 1), (1, 2, truncate, 2)}
    assert (pairs.action[:, 0, 0] == pairs.observation[:, 1, 3]).all()
    assert processes.metrics(run_dir)[-1]["updates"] == (400 - 100) / 10


def test_sac_warm_up_is_exact_although_flushed_steps_wait_in_open_blocks(run_dir):
    config = tiny("sac", env__kwargs={"delay": 0.01}, actors__count=2, actors__flush_interval=1)
    assert train(run_dir, config).state["updates"] == (400 - 100) / 10


def test_sac_with_more_environments_than_its_warm_up_can_fill_blocks_for_trains(run_dir):
    config = tiny("sac", actors__envs_per_actor=64, replay__warmup_steps=20, agent__n_step=3)
    assert train(run_dir, config).state["updates"] > 0


@pytest.mark.long
def test_two_actors_of_four_environments_have_eight_streams_that_a_resume_changes(tmp_path):
    def streams(name, steps):
        config = tiny("sac", actors__count=2, actors__envs_per_actor=4, learner__max_steps=steps)
        train(tmp_path / name, config)
        return {stream for stream, _ in processes.journaled_steps(tmp_path / name)}

    first = streams("a", 200)
    assert len(first) == 8 and streams("b", 200) == first
    assert len(streams("a", 400) - first) == 8


@pytest.mark.parametrize(("agent", "compiled"), [("ppo", True), ("sac", True), ("sac", False)])
def test_a_loss_that_is_not_finite_stops_the_run_before_it_reaches_a_checkpoint(
    run_dir, agent, compiled
):
    config = tiny(
        agent,
        env__kwargs={"fault": "huge_reward"},
        learner__compile=compiled,
        learner__checkpoint_interval=1,
        learner__keep_checkpoints=99,
    )
    if agent == "ppo":
        config["agent"]["normalize_rewards"] = False
    with pytest.raises(SluiceError, match=r"diverged: .* is not finite"):
        train(run_dir, config)
    assert checkpoints.paths(run_dir)
    for path in checkpoints.paths(run_dir):
        assert all(np.isfinite(a).all() for a in checkpoints.verify(path).arrays().values())


@pytest.mark.parametrize("agent", ["ppo", "sac"])
def test_a_resume_restores_every_variable_and_carries_on(run_dir, agent):
    before = train(run_dir, tiny(agent, env={"id": "Pendulum-v1"}))
    arrays = before.arrays()
    model = before.policy()
    changes = {"actors__count": 2, "actors__flush_interval": 3, "replay__sequence_length": 5}
    config = tiny(agent, env={"id": "Pendulum-v1"}, learner__max_steps=700, **changes)
    with system(run_dir, config) as (learner, _):
        algorithm = learner._trainer
        restored = algorithm.weights | algorithm.training_state
        assert all(
            np.array_equal(restored[name].numpy(), arrays[name])
            for name in arrays
            if name != "learning_rate"
        )
        assert algorithm.rng.bit_generator.state == before.state["rng"]
        observations = [np.random.default_rng(0).normal(size=(9, 3)).astype(np.float32)]
        models = (model, algorithm.policy.serialize())
        acted = [learner._task.make_policy(m).act(observations, None) for m in models]
        assert (acted[0]["action"] == acted[1]["action"]).all()
        learner.train()
    # Every array that an update touches is one that the checkpoint has.
    traced = algorithm.updater.function._list_all_concrete_functions()[0].variables
    saved = {id(variable) for variable in restored.values()}
    unsaved = [v for v in traced if id(v) not in saved and tf.size(v) > 1]
    assert not unsaved
    after = checkpoints.latest(run_dir).state
    assert after["env_steps"] == 700 and after["start"] == 1
    if agent == "sac":  # No second warm-up, and no burst.
        assert after["updates"] - before.state["updates"] == 300 / 10
        assert after["replay_steps"] == 700


def test_a_new_run_can_start_from_anothers_weights(tmp_path):
    source = train(tmp_path / "source", tiny("ppo"))
    config = tiny("ppo", learner__init_from=str(tmp_path / "source"), seed=5)
    train(tmp_path / "new", config)
    first = checkpoints.verify(checkpoints.paths(tmp_path / "new")[0])
    assert same_arrays(source, first, "actor") and same_arrays(source, first, "normalizer")
    assert first.state["env_steps"] == first.arrays()["optimizer/iterations"] == 0


def test_a_damaged_checkpoint_falls_back_to_the_one_before_and_is_kept(run_dir, caplog):
    config = tiny("ppo", learner__checkpoint_interval=96, learner__keep_checkpoints=2)
    newest = train(run_dir, config).path
    assert [path.name for path in checkpoints.paths(run_dir)] == ["000004-step-384", newest.name]
    (newest / "arrays.npz").write_bytes(b"cut")
    assert train(run_dir, config).state["env_steps"] == 400
    assert "checkpoint is damaged" in caplog.text and "Resuming from step 384" in caplog.text
    assert [p.read_bytes() for p in run_dir.glob("checkpoints/damaged/*/arrays.npz")] == [b"cut"]


def test_new_networks_on_saved_replay_count_their_own_steps(run_dir):
    train(run_dir, tiny("sac"))
    shutil.rmtree(run_dir / "checkpoints")
    state = train(run_dir, tiny("sac", learner__max_steps=200)).state
    assert (state["env_steps"], state["updates"], state["replay_steps"]) == (200, 20, 600)


def test_a_learner_whose_normalizers_the_server_would_not_feed_is_refused():
    task = task_of(tiny("ppo"))
    with (
        ReplayServer(tiny("ppo", agent__normalize_observations=False)) as server,
        pytest.raises(SluiceError, match=r"agent\.normalize_observations is true here"),
    ):
        Coordinator(task, server.address, threading.Event())
