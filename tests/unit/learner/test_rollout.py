import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from learner.loops.rollout import RolloutBuilder
from learner.progress.counters import Progress
from sluice_client.wire.blocks import INDEX, KIND, PADDING, SOURCE, BlockFormat, source_id
from sluice_client.wire.layout import Layout, RowKind

LAYOUT = Layout("gymnasium", ())
BLOCKS = BlockFormat(LAYOUT, context=1, length=3)
KINDS = {"R": RowKind.RESET, "S": RowKind.STEP, ".": RowKind.IDLE}


def block(kinds, *, writer=1, env=0, first_index=-1, version=0):
    """A block with a reset for each R, a step for each S, and padding for each dot."""
    is_padding = np.array([kind == "." for kind in kinds])
    return {
        KIND: np.uint8([KINDS[kind] for kind in kinds]),
        INDEX: np.where(is_padding, PADDING, first_index + np.arange(len(kinds))),
        SOURCE: np.full(len(kinds), source_id(writer, env)),
        "policy_version": np.full(len(kinds), version),
    }


def joined(*blocks):
    return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}


def steps_of(rollout):
    sources = rollout.rows[SOURCE][rollout.steps]
    return list(zip(sources.tolist(), rollout.rows[INDEX][rollout.steps].tolist(), strict=True))


@given(order=st.permutations(range(5)), split=st.integers(1, 4))
def test_steps_come_once_and_by_actor_number_however_their_blocks_arrive(order, split):
    blocks = [
        block(".RSS", writer=9),
        block("SS..", writer=9, first_index=2),
        block("SS..", writer=9, first_index=2),
        block(".RS.", writer=9, env=1),
        block(".RS.", writer=4),
    ]
    arrived = [blocks[index] for index in order]
    builder = RolloutBuilder(size=100, policy_version=0)
    builder.add(BLOCKS, joined(*arrived[:split]), {9: 0, 4: 1})
    rollout = builder.add(BLOCKS, joined(*arrived[split:]), {9: 0, 4: 1})
    first = source_id(9, 0)
    expected = [(first, 1), (first, 2), (first, 3), (source_id(9, 1), 1), (source_id(4, 0), 1)]
    assert steps_of(rollout) == expected
    assert rollout.dropped == 0
    times = rollout.rows[INDEX]
    assert (times[rollout.steps - 1] == times[rollout.steps] - 1).all()


def test_steps_of_another_version_and_steps_beyond_the_size_are_dropped_and_counted():
    rows = joined(block(".RSS", version=2), block("SSSS", first_index=2, version=3))
    rollout = RolloutBuilder(size=2, policy_version=3).add(BLOCKS, rows, {1: 0})
    assert [index for _, index in steps_of(rollout)] == [3, 4]
    progress = Progress(policy_version=3)
    rollout.count_into(progress, updates=10)
    assert progress == Progress(env_steps=2, updates=10, policy_version=4, dropped_steps=3)


def test_an_episode_continues_across_blocks_but_not_across_a_reset_or_an_environment():
    rows = joined(
        block(".RSS"),
        block("SSRS", first_index=2),
        block("SS..", env=1, first_index=5),
    )
    rollout = RolloutBuilder(size=100, policy_version=0).add(BLOCKS, rows, {1: 0})
    assert [index for _, index in steps_of(rollout)] == [1, 2, 3, 5, 6]
    assert rollout.continues.tolist() == [True, True, False, False, False]


def test_a_rollout_is_finished_with_the_longer_blocks_of_a_restarted_server():
    builder = RolloutBuilder(size=100, policy_version=0)
    builder.add(BLOCKS, block(".RSS"), {1: 0})
    longer = BlockFormat(LAYOUT, context=2, length=5)
    rollout = builder.add(longer, block("SSSSS..", first_index=1), {1: 0})
    assert [index for _, index in steps_of(rollout)] == [1, 2, 3, 4, 5]
