"""The stream of an off-policy algorithm's batches, on a real server."""

import numpy as np

from learner.loops.rounds import RoundStream
from learner.loops.sampler_factory import SamplerFactory
from learner.loops.transitions import TransitionExtractor
from tests.support.in_process import system, task_of
from tests.support.processes import tiny


class ActionExtractor(TransitionExtractor):
    """Makes examples that have no column called "reward"."""

    def gather(self, rows, starts):
        return {"action": super().gather(rows, starts)["action"]}


def test_rounds_need_no_particular_column_whether_replay_is_empty_or_not(run_dir):
    config = tiny("dqn", env={"id": "CartPole-v1"})
    task = task_of(config)

    def make_extractor(block_format):
        return ActionExtractor(block_format, task.observations, n_step=1, gamma=1.0)

    with system(run_dir, config) as (learner, _):
        samplers = SamplerFactory(task.config, learner._coordinator, make_extractor, None)

        def first_round():
            rng = np.random.default_rng(0)
            sampler = samplers.open(task.agent.batch_size, rng, is_offline=False)
            with RoundStream(sampler, samplers.blank_example(), task.agent) as stream:
                return stream.next_round()

        assert first_round() is None
        learner.train()
        batches = first_round()
    assert batches["action"].shape == (task.agent.updates_per_publish, task.agent.batch_size)
