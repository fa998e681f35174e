"""A `Reader` gives burn-ins, whole episodes, frame stacks and new goals from a real server."""

import collections
import itertools

import numpy as np
import pytest

from sluice_client import FrameStack, Hindsight, Reader, Writer
from tests.support.client_rows import write
from tests.support.server_command import Server, server_with_storage, until

EPISODES = {"capacity_steps": 10_000, "sequence_length": 8, "max_episode_steps": 9}
QUEUE = EPISODES | {"queue": True}
LARGE = EPISODES | {"capacity_steps": 16_384}
LENGTHS = [1, 10, 3, 11, 7, 2, 25, 5] * 6  # They fill several blocks.
ENDS = np.cumsum(LENGTHS)
NUMBERS = np.arange(1, ENDS[-1] + 4)  # The last episode has not ended.
FINISHED = [tuple(range(end - size + 1, end + 1)) for end, size in zip(ENDS, LENGTHS, strict=True)]
WITHIN_LIMIT = [episode for episode in FINISHED if len(episode) <= 10]


@pytest.fixture(scope="module", params=["memory", "disk"])
def address(request):
    buffers = {
        "numbers": EPISODES,
        "running": EPISODES,
        "short": EPISODES | {"max_episode_steps": 2},
        "goals": EPISODES | {"sequence_length": 1},
        "ranked": EPISODES | {"prioritized": True, "priority_exponent": 1},
        "large": LARGE,
        "large_ranked": LARGE | {"prioritized": True, "priority_exponent": 1},
        "plain": {"capacity_steps": 100, "sequence_length": 4},
        "once": {"capacity_steps": 100, "read_once": True},
        "queue": QUEUE,
        "other_queue": QUEUE,
    }
    with server_with_storage(request.param, **buffers) as server:
        write_numbers(server.address, "numbers")
        with Writer(server.address, buffer="goals", envs=2, flush_interval=7) as writer:
            for number in NUMBERS:
                writer.add(goal_rows(np.array([number, -number])), np.full(2, number in ENDS))
        yield server.address


def write_numbers(address, buffer):
    write(address, buffer, NUMBERS, np.isin(NUMBERS, ENDS))


def goal_rows(numbers):
    def observation(achieved):
        return {"achieved_goal": achieved, "desired_goal": 0 * achieved}

    return {
        "observation": observation(numbers - np.sign(numbers)),
        "next_observation": observation(numbers),
        "reward": np.full(len(numbers), -1.0),
    }


def sparse_reward(achieved, desired, info):
    return (achieved == desired) - 1.0


def episodes_in(batch):
    return [tuple(row[mask]) for row, mask in zip(batch.data["n"], batch.mask, strict=True)]


def test_every_row_of_a_finished_episode_is_trained_on_behind_its_own_burn_in(address):
    options = {"batch_size": 20_000, "sequence_length": 4, "burn_in": 3, "stride": 4}
    with Reader(address, buffer="numbers", **options) as reader:
        batch = reader.sample()
    numbers = batch.data["n"]
    assert set(numbers[:, 3:].ravel()) == set(range(ENDS[-1] + 1))
    first_numbers = {number: episode[0] for episode in FINISHED for number in episode}
    earliest = np.array([first_numbers[number] for number in numbers[:, 3]])
    leading_up = numbers[:, 3:4] + np.arange(-3, 0)
    assert (numbers[:, :3] == np.where(leading_up >= earliest[:, None], leading_up, 0)).all()
    assert (batch.mask == (numbers != 0)).all()


def test_whole_episodes_are_equally_likely_and_longer_or_unfinished_ones_never_come(
    address, caplog
):
    counts = collections.Counter()
    with Reader(address, buffer="numbers", batch_size=3, episodes="whole") as reader:
        for batch in itertools.islice(reader, 6000):
            episodes = episodes_in(batch)
            assert batch.data["n"].shape == batch.last.shape == (3, max(map(len, episodes)))
            counts.update(episodes)
    assert set(counts) == set(WITHIN_LIMIT)
    np.testing.assert_allclose(list(counts.values()), 18_000 / len(counts), rtol=0.3)
    assert caplog.text.count("longer than replay.buffers.numbers.max_episode_steps (9)") == 1


def test_a_reader_says_that_it_waits_for_an_episodes_end_and_gives_it_when_that_comes(address):
    options = {"buffer": "running", "batch_size": 1, "episodes": "whole", "timeout_seconds": 2}
    with Writer(address, buffer="running") as writer, Reader(address, **options) as reader:
        writer.add({"n": 1})
        writer.flush()
        with pytest.raises(TimeoutError, match="only episodes count that have ended"):
            reader.sample()
        writer.add({"n": 2}, last=True)
        writer.flush()
        assert episodes_in(reader.sample()) == [(1, 2)]


def test_a_queue_gives_each_episode_once_and_in_order_to_one_reader_after_another(address):
    with Writer(address, buffer="queue", flush_interval=13) as writer:
        for number in NUMBERS:
            writer.add({"n": number}, number in ENDS)
    episodes = []
    for _ in range(4):
        with Reader(address, buffer="queue", batch_size=9, episodes="whole") as reader:
            episodes += episodes_in(reader.sample())
    assert episodes == WITHIN_LIMIT


def test_a_mix_of_whole_episodes_is_padded_to_the_longest_of_any_buffer(address):
    write(address, "short", [-1, -2], np.array([False, True]))
    shares = {"short": 0.5, "numbers": 0.5}
    with Reader(address, buffer=shares, batch_size=400, episodes="whole") as reader:
        batch = reader.sample()
    episodes = episodes_in(batch)
    assert episodes[:200] == [(-1, -2)] * 200
    assert set(episodes[200:]) <= set(WITHIN_LIMIT)
    assert batch.mask.shape == (400, 10)


def test_an_episodes_priority_is_set_through_its_key(address):
    write_numbers(address, "ranked")
    wanted = WITHIN_LIMIT[1]

    def only_wanted_comes():
        batch = reader.sample()
        is_wanted = np.array([episode == wanted for episode in episodes_in(batch)])
        reader.update_priorities(batch.key, is_wanted * 1.0)
        return is_wanted.all()

    with Reader(address, buffer="ranked", batch_size=500, episodes="whole") as reader:
        until(only_wanted_comes, "the other episodes to stay out")


def test_the_newest_episodes_are_those_whose_first_rows_are_young_enough(address):
    with Reader(address, buffer="numbers", batch_size=500, episodes="whole", newest=60) as reader:
        batch = reader.sample()
    assert (batch.age == NUMBERS[-1] - batch.data["n"][:, 0]).all()
    young = {episode for episode in WITHIN_LIMIT if NUMBERS[-1] - episode[0] < 60}
    assert set(episodes_in(batch)) == young


def test_a_wait_for_episodes_that_are_longer_than_newest_names_it(address):
    options = {"buffer": "numbers", "episodes": "whole", "newest": 1, "timeout_seconds": 1}
    with (
        Reader(address, batch_size=1, **options) as reader,
        pytest.raises(TimeoutError, match="newest may be too low"),
    ):
        reader.sample()


def test_a_sequence_is_as_old_as_its_first_row_after_the_burn_in(address):
    with Reader(address, buffer="numbers", batch_size=500, sequence_length=2, burn_in=3) as reader:
        batch = reader.sample()
    assert (batch.age == NUMBERS[-1] - batch.data["n"][:, 3]).all()


def test_shards_each_give_their_own_episodes(address):
    with Server(numbers=EPISODES) as other:
        write(other.address, "numbers", [-1, -2], np.array([False, True]))
        addresses = [address, other.address]
        with Reader(addresses, buffer="numbers", batch_size=500, episodes="whole") as reader:
            episodes = {episode for _ in range(40) for episode in episodes_in(reader.sample())}
    assert episodes == {(-1, -2), *WITHIN_LIMIT}


@pytest.mark.parametrize("buffer", ["large", "large_ranked"])
def test_with_hindsight_no_step_is_favoured_by_its_place_in_a_block(address, buffer):
    places = 64  # A block owns a multiple of this many rows.
    numbers = np.arange(13_440)
    is_ranked = buffer == "large_ranked"
    priorities = 1.0 + is_ranked * (numbers % 3)
    with Writer(address, buffer=buffer) as writer:
        writer.extend(goal_rows(numbers), numbers % 7 == 6, priorities if is_ranked else None)
    transforms = [Hindsight(sparse_reward)]
    with Reader(address, buffer=buffer, batch_size=32, transforms=transforms) as reader:
        batches = list(itertools.islice(reader, 3000))
    drawn = np.concatenate([batch.data["next_observation"]["achieved_goal"] for batch in batches])
    for period in (3, 7, places):
        expected = np.bincount(numbers % period, priorities) / priorities.sum()
        np.testing.assert_allclose(np.bincount(drawn % period) / len(drawn), expected, rtol=0.15)


def test_stacks_go_on_across_the_readers_of_a_queue(address):
    write(address, "other_queue", range(1, 7), np.arange(1, 7) == 4)
    stacks = []
    for _ in range(2):
        transforms = [FrameStack(3, observation="n")]
        with Reader(address, buffer="other_queue", batch_size=3, transforms=transforms) as reader:
            stacks += reader.sample().data["n"].tolist()
    assert stacks == [[1, 1, 1], [1, 1, 2], [1, 2, 3], [2, 3, 4], [5, 5, 5], [5, 5, 6]]


def test_future_goals_come_from_the_same_episode_of_the_same_environment(address):
    transforms = [Hindsight(sparse_reward, share=0.5)]
    with Reader(address, buffer="goals", batch_size=40_000, transforms=transforms) as reader:
        data = reader.sample().data
    achieved = data["next_observation"]["achieved_goal"]
    goals = data["observation"]["desired_goal"]
    assert (data["reward"] == sparse_reward(achieved, goals, {})).all()
    assert (goals != 0).mean() == pytest.approx(0.5, abs=0.02)
    expected = {
        (sign * number, sign * later)
        for sign in (1, -1)
        for episode in WITHIN_LIMIT
        for place, number in enumerate(episode)
        for later in (0, *episode[place:])
    }
    pairs = set(zip(achieved.tolist(), goals.tolist(), strict=True))
    assert pairs <= expected
    assert len(pairs) > 0.95 * len(expected)


def test_an_error_in_the_reward_function_reaches_the_caller_and_the_reader_goes_on(address):
    is_broken = True

    def reward(achieved, desired, info):
        if is_broken:
            raise ZeroDivisionError
        return np.full(len(achieved), 5.0)

    transforms = [Hindsight(reward, share=1)]
    with Reader(address, buffer="goals", batch_size=4, transforms=transforms) as reader:
        with pytest.raises(ZeroDivisionError):
            reader.sample()
        is_broken = False
        assert reader.sample().data["reward"].tolist() == [5] * 4


@pytest.mark.parametrize(
    ("buffer", "arguments", "message"),
    [
        ("plain", {"episodes": "whole"}, '"whole" needs .* Set replay.buffers.plain.max_episode_s'),
        ("plain", {"transforms": [Hindsight(sparse_reward)]}, "Hindsight needs a buffer that"),
        ("training_table", {"episodes": "whole"}, "Use a named buffer"),
        ("plain", {"sequence_length": 3, "burn_in": 2}, r"sequence_length \+ burn_in \(5\)"),
        ("plain", {"transforms": [FrameStack(5)]}, r"frames \(5\) .*plain.sequence_length \(4\)"),
        ("plain", {"sequence_length": 2, "transforms": [FrameStack(4)]}, r"frames - 1 \(5\)"),
        ("numbers", {"transforms": [FrameStack(2)]}, "no 'observation'.* are 'n'"),
        ("queue", {"newest": 5}, "newest cannot work with replay.buffers.queue.queue"),
        (["plain", "numbers"], {}, "To mix buffers, give the share of each"),
        ("once", {"newest": 5}, "newest cannot work with replay.buffers.once.read_once"),
    ],
)
def test_a_buffer_that_cannot_give_such_batches_is_refused_when_the_reader_is_made(
    address, buffer, arguments, message
):
    with pytest.raises(ValueError, match=message):
        Reader(address, buffer=buffer, batch_size=1, **arguments)


def test_a_reader_keeps_its_limit_through_a_restart_and_names_one_that_is_too_low(tmp_path):
    def restart(steps):
        server.stop()
        server.start(f"--set=replay.buffers.numbers.max_episode_steps={steps}")

    with Server(tmp_path, numbers=EPISODES) as server:
        write_numbers(server.address, "numbers")
        with Reader(server.address, buffer="numbers", batch_size=2000, episodes="whole") as reader:
            reader.sample()
            restart(30)
            for batch in itertools.islice(reader, 3):
                assert set(episodes_in(batch)) == set(WITHIN_LIMIT)
            restart(2)
            with pytest.raises(ValueError, match=r"restarted without the .*max_episode_steps of 9"):
                list(itertools.islice(reader, 200))
