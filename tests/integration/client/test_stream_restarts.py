"""A server restarts with other settings under a live stream."""

import numpy as np
import pytest

from sluice import ReplayServer, SequenceStream, SluiceError
from tests.support import steps

REPLAY = {"sequence_length": 4, "block_length": 8, "read_once": True}
FIRST_CALLS = steps.episodes([40])
LATER_CALLS = steps.episodes([40], first_number=100)


def start(port, calls, **changes):
    server = ReplayServer({"replay": REPLAY | changes}, port=port)
    steps.write(server, calls)
    return server


def open_stream(server):
    return SequenceStream(server, sequence_length=3, batch_size=5, timeout_seconds=30)


def windows(batches):
    return [tuple(row) for batch in batches for row in batch["observation/number"].tolist()]


def windows_from(first):
    return [(number, number + 1, number + 2) for number in range(first, first + 39)]


@pytest.mark.parametrize(
    "changes",
    [{"sequence_length": 9}, {"sequence_length": 3, "block_length": 9}],
    ids=["longer blocks", "as many rows, but fewer of them context"],
)
def test_a_read_once_stream_goes_on_with_other_blocks_and_keeps_what_it_held(port, changes):
    with start(port, FIRST_CALLS) as server, open_stream(server) as stream:
        batches = stream.as_numpy(until_empty=True)
        read = windows([next(batches)])
        server.close()
        with start(port, LATER_CALLS, **changes):
            read += windows(batches)
    assert sorted(read) == windows_from(0) + windows_from(100)


def test_a_sampled_dataset_goes_on_with_other_blocks(port):
    with start(port, FIRST_CALLS, read_once=False) as server, open_stream(server) as stream:
        batches = iter(stream.as_dataset())
        next(batches)
        server.close()
        with start(port, LATER_CALLS, read_once=False, sequence_length=9):
            read = set(steps.numbers(next(batches) for _ in range(1000)))
    assert set(windows_from(100)) <= read <= {*windows_from(0), *windows_from(100)}


def test_a_stream_says_what_changed_takes_nothing_and_goes_on_once_that_is_undone(port):
    integer_rewards = [call._replace(reward=np.int32(1)) for call in LATER_CALLS]
    restarts = [
        (LATER_CALLS, {"sequence_length": 2}, "replay.sequence_length is now 2"),
        (LATER_CALLS, {"read_once": False}, "replay.read_once is now false"),
        (integer_rewards, {}, r"reward is float32 .* here, but int32 .* on the server"),
    ]
    with start(port, FIRST_CALLS) as server, open_stream(server) as stream:
        list(stream.as_numpy(until_empty=True))
        server.close()
        batches = stream.as_numpy(until_empty=True)
        for calls, changes, message in restarts:
            with start(port, calls, **changes) as changed:
                with pytest.raises(SluiceError, match=message):
                    next(batches)
                if changes.get("read_once", True):
                    assert len(steps.all_windows(changed)) == 40
        with start(port, LATER_CALLS):
            assert sorted(windows(batches)) == windows_from(100)
