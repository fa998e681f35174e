import dataclasses

import pytest

from replay_server import process_memory
from replay_server.store import sizing
from sluice_client.errors import ConfigError
from sluice_client.wire.layout import Field, Layout
from sluice_client.wire.message import MAX_MESSAGE_BYTES
from sluice_core.config import loader
from sluice_core.config.to_replay_spec import buffer_spec
from tests.unit.replay_server.samples import LAYOUT


def buffer_with(**changes):
    return dataclasses.replace(buffer_spec(loader.load({})), **changes)


@pytest.mark.parametrize(
    ("line", "file"),
    [("0::/pod/box", "pod/memory.max"), ("4:memory:/box", "memory/memory.limit_in_bytes")],
)
def test_a_containers_memory_limit_counts(tmp_path, line, file):
    for name, text in (("proc/self/cgroup", line), (f"sys/fs/cgroup/{file}", "1000000\n")):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    assert process_memory.limit_bytes(tmp_path) == (1_000_000, "this container is limited to")


@pytest.mark.parametrize(
    ("capacity", "row_bytes", "length"),
    [(1000, 108, 64), (10**6, 108, 256), (10**7, 108, 606), (10**7, 46_656, 64)],
)
def test_blocks_grow_with_a_huge_table_of_small_steps(capacity, row_bytes, length):
    config = loader.load({"replay": {"capacity_steps": capacity}})
    assert buffer_spec(config).choose_block_length(row_bytes) == length


@pytest.mark.parametrize(
    ("changes", "context", "length"),
    [
        ({"block_length": 5}, 1, 5),
        ({"prioritized": True}, 1, 64),
        ({"prioritized": True, "frame_stack": 8}, 8, 112),
        ({"longest_sequence": 40}, 40, 160),
    ],
)
def test_blocks_have_the_context_of_a_sequence_and_outweigh_it(changes, context, length):
    buffer = buffer_with(**{"capacity_steps": 1000, "longest_sequence": 1, **changes})
    block_format = sizing.plan_blocks(buffer, LAYOUT)
    assert (block_format.context, block_format.length) == (context, length)


@pytest.mark.parametrize(
    ("changes", "length"),
    [
        ({}, 4),
        ({"longest_sequence": 10}, 40),
        ({"block_length": 30}, 30),
        ({"read_once": True}, 64),
    ],
)
def test_sampled_blocks_of_large_rows_are_as_short_as_their_context_allows(changes, length):
    buffer = buffer_with(**{"capacity_steps": 100_000, "longest_sequence": 1, **changes})
    assert buffer.choose_sampled_block_length(row_bytes=200_000) == length


def test_a_buffer_too_large_for_memory_is_refused_unless_the_check_is_off():
    with pytest.raises(ConfigError, match="needs an estimated"):
        sizing.plan_blocks(buffer_with(peak_steps=10**15), LAYOUT)
    assert sizing.plan_blocks(buffer_with(peak_steps=10**15, check_memory=False), LAYOUT)


def frames(height, width):
    return Layout("gymnasium", (*LAYOUT.fields, Field(("frame",), "uint8", (height, width, 3))))


@pytest.mark.parametrize("size", [(720, 1280), (1080, 1920), (2160, 3840)])
@pytest.mark.parametrize(
    "changes", [{}, {"prioritized": True}, {"frame_stack": 4}, {"longest_sequence": 8}]
)
def test_huge_frames_get_blocks_that_can_be_sent(size, changes):
    buffer = buffer_with(check_memory=False, **changes)
    assert sizing.plan_blocks(buffer, frames(*size)).nbytes <= MAX_MESSAGE_BYTES


@pytest.mark.parametrize(
    ("changes", "key"),
    [({"block_length": 64}, "block_length"), ({"longest_sequence": 50}, "sequence_length")],
)
def test_a_block_that_cannot_be_sent_is_refused_with_the_key_to_lower(changes, key):
    with pytest.raises(ConfigError, match=f"Lower replay.{key}"):
        sizing.plan_blocks(buffer_with(**changes), frames(1080, 1920))
