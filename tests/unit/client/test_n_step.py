"""Transitions out of blocks as a server cuts them, against a plain reference."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from sluice_client.adapters.gymnasium.transition_batches import Transitions
from sluice_client.batch import Batch
from sluice_client.wire.blocks import INDEX, PADDING, BlockFormat
from tests.support.recorded_envs import (
    GAMMA,
    Scripted,
    as_tuples,
    expected_transitions,
    recorded_columns,
)


def in_blocks(columns, block_format, rng):
    """Cuts the rows into blocks with context and padding, and lays those end to end, shuffled."""
    count = len(columns[INDEX])
    firsts = rng.permutation(np.arange(0, count, block_format.length))
    offsets = np.arange(-block_format.context, block_format.length)
    positions = (firsts[:, None] + offsets).ravel()
    is_padding = (positions < 0) | (positions >= count)
    blocks = {name: rows.take(positions, axis=0, mode="clip") for name, rows in columns.items()}
    for name, column in blocks.items():
        column[is_padding] = PADDING if name == INDEX else 0
    return blocks


@settings(max_examples=200, deadline=None)
@given(
    episodes=st.lists(
        st.tuples(st.integers(1, 6), st.booleans(), st.integers(0, 8)), min_size=1, max_size=5
    ),
    n_step=st.integers(1, 4),
    spare_context=st.integers(0, 2),
    block_length=st.integers(1, 8),
    seed=st.integers(0, 9),
)
def test_each_step_starts_one_transition_wherever_blocks_and_episodes_end(
    episodes, n_step, spare_context, block_length, seed
):
    env = Scripted([(length, terminates) for length, terminates, _ in episodes])
    layout, columns = recorded_columns(env, [steps for *_, steps in episodes])
    block_format = BlockFormat(layout, n_step + spare_context, block_length)
    rows = in_blocks(columns, block_format, np.random.default_rng(seed))
    transitions = Transitions(block_format, n_step, GAMMA)
    data = transitions.gather(rows, transitions.starts(rows))
    found = as_tuples(Batch(data, None, None, None, None, None))
    assert sorted(found) == expected_transitions(env.episodes, n_step)
