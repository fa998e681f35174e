"""The batches that a learner gets with `replay.demonstrations`, from a real server."""

import contextlib
import threading

import numpy as np
import pytest

from learner.coordination.coordinator import Coordinator
from learner.loops import hindsight
from learner.loops.rounds import RoundStream
from learner.loops.sampler_factory import SamplerFactory
from learner.loops.transitions import TransitionExtractor
from replay_server.entry import spec_for
from replay_server.server import Server
from sluice.commands import import_replay
from sluice_client import Buffer, Hindsight, Writer
from sluice_client.errors import ConfigError, WaitTimeout
from sluice_client.reading.sample_pool import KEY
from tests.support.datasets import run_command
from tests.support.in_process import task_of
from tests.support.processes import config_flag, tiny, until
from tests.support.sparse_envs import BIT_FLIP, save_episodes

BATCH_SIZE = 10
DEMO_ACTION = 0
OWN_ACTION = 1


class Replay:
    """A server, the learner's link to it, and a way to fill its buffers."""

    def __init__(self, folder, stack, **changes):
        usual = {
            "env": BIT_FLIP,
            "replay__buffers": {"demos": {}},
            "replay__demonstrations": {"buffer": "demos"},
        }
        config = tiny("dqn", agent__batch_size=BATCH_SIZE, **usual | changes)
        self.task = task_of(config)
        self._folder = folder
        self._stack = stack
        self._config_flag = config_flag(folder, config)
        spec = spec_for(self.task.config)
        server = stack.enter_context(Server(spec, port=0, run_dir=None, listen="loopback"))
        self.address = server.address
        self.coordinator = Coordinator(self.task, self.address, threading.Event())
        stack.enter_context(self.coordinator)

    def fill(self, buffer, action, episodes=5):
        """Imports episodes that have only one action, by which their steps can be told."""
        dataset = save_episodes(self._folder / "steps.npz", BIT_FLIP, episodes, lambda _: action)
        flags = f"--server_address={self.address}", f"--buffer={buffer}", f"--dataset={dataset}"
        run_command(import_replay, self._config_flag, *flags)

    def factory(self, relabelling=None):
        def make_extractor(block_format):
            return TransitionExtractor(block_format, self.task.observations, 3, gamma=0.5)

        self.coordinator.refresh()
        return SamplerFactory(self.task.config, self.coordinator, make_extractor, relabelling)

    def sampler(self, *, is_offline=False):
        relabelling = self._stack.enter_context(hindsight.opened(self.task.config))
        rng = np.random.default_rng(0)
        sampler = self.factory(relabelling).open(BATCH_SIZE, rng, is_offline=is_offline)
        self._stack.callback(sampler.close)
        return sampler


@pytest.fixture
def start(tmp_path):
    with contextlib.ExitStack() as stack:
        yield lambda **changes: Replay(tmp_path, stack, **changes)


def demonstrations_in_each_batch(sampler, batches=4):
    actions = sampler.take(batches * BATCH_SIZE)["action"].reshape(batches, BATCH_SIZE)
    return (actions == DEMO_ACTION).sum(axis=1).tolist()


def test_demonstrations_keep_their_share_after_new_steps_have_filled_replay_many_times(start):
    replay = start(replay__capacity_steps=200, replay__hindsight={}, env__frame_stack=2)
    replay.fill("demos", DEMO_ACTION)
    replay.fill("training_table", OWN_ACTION, episodes=100)
    sampler = replay.sampler()
    assert demonstrations_in_each_batch(sampler) == [2, 3, 2, 3]
    assert sampler.take(BATCH_SIZE)["before/0"].shape == (BATCH_SIZE, 2, 10)


def test_only_offline_updates_do_without_an_empty_training_table(start):
    replay = start()
    replay.fill("demos", DEMO_ACTION)
    online = replay.sampler()
    assert online.take(BATCH_SIZE) is None
    assert not online.is_stale
    assert demonstrations_in_each_batch(replay.sampler(is_offline=True)) == [BATCH_SIZE] * 4
    replay.fill("training_table", OWN_ACTION)
    assert demonstrations_in_each_batch(replay.sampler(is_offline=True)) == [2, 3, 2, 3]


def test_priorities_choose_within_each_buffer_and_leave_the_shares(start):
    replay = start(replay__prioritized=True, replay__hindsight={})
    replay.fill("demos", DEMO_ACTION)
    replay.fill("training_table", OWN_ACTION)
    sampler = replay.sampler()
    favourites = sampler.take(BATCH_SIZE)[KEY][[0, -1]]  # One from each buffer.
    keys = np.unique(sampler.take(500 * BATCH_SIZE)[KEY])
    sampler.update_priorities(keys, np.where(np.isin(keys, favourites), 1e12, 1.0))
    until(
        lambda: set(sampler.take(4 * BATCH_SIZE)[KEY]) == set(favourites), "only the favourites", 30
    )
    assert sum(demonstrations_in_each_batch(sampler)) == BATCH_SIZE


def test_a_learner_says_how_to_fill_a_buffer_that_is_empty_or_has_been_cleared(start):
    replay = start()
    replay.fill("training_table", OWN_ACTION)
    filling = threading.Timer(0.2, replay.fill, ["demos", DEMO_ACTION])
    filling.start()
    sampler = replay.sampler()
    filling.join()
    assert demonstrations_in_each_batch(sampler) == [2, 3, 2, 3]
    with Buffer(replay.address, name="demos") as buffer:
        buffer.clear()
    until(lambda: sampler.take(BATCH_SIZE) is None, "the demonstrations to run out")
    assert sampler.is_stale

    with pytest.raises(WaitTimeout, match=r"import-replay --buffer=demos"):
        start(connect_timeout_seconds=1).sampler()


def test_a_buffer_of_other_rows_is_refused(start):
    replay = start()
    with Writer(replay.address, buffer="demos") as writer:
        writer.add({"x": 1.0}, last=True)
    with pytest.raises(ConfigError, match="demos does not hold this environment's steps"):
        replay.sampler()


def test_an_error_in_the_sampling_thread_reaches_the_learner_as_it_is(start):
    replay = start(replay__hindsight={}, replay__demonstrations=None)
    replay.fill("training_table", OWN_ACTION)

    def compute_reward(achieved_goal, desired_goal, info):
        raise ConfigError("It has gone wrong.")

    factory = replay.factory(Hindsight(compute_reward))
    sampler = factory.open(BATCH_SIZE, np.random.default_rng(0), is_offline=False)
    with (
        RoundStream(sampler, factory.blank_example(), replay.task.agent) as stream,
        pytest.raises(ConfigError, match=r"^It has gone wrong\.$"),
    ):
        stream.next_round()
