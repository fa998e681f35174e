"""Prioritized replay on a live server, from a stream's updates to the weights that it gives."""

import itertools
from typing import NamedTuple

import numpy as np
import pytest
import tensorflow_probability as tfp

from learner import targets
from sluice import ReplayServer, SequenceStream, SluiceError
from sluice_client.network.connection import Connection
from sluice_client.wire import chunks
from sluice_client.wire.tables import INBOX
from tests.support import processes, steps
from tests.support.in_process import train
from tests.support.processes import tiny
from tests.support.wire_examples import block_priorities_of_release_0_1

BLOCKS = 20
LENGTH = 8
PRIORITIES = np.arange(1.0, BLOCKS + 1) ** 2
RELATIVE_PROBABILITY = PRIORITIES**0.5 / np.mean(PRIORITIES**0.5)


class Draws(NamedTuple):
    """The number, key and weight of each of some sampled steps."""

    numbers: np.ndarray
    keys: np.ndarray
    weights: np.ndarray


def config(**changes):
    replay = {"prioritized": True, "priority_exponent": 0.5, "block_length": LENGTH}
    return {"replay": replay | changes}


def draw(server, batches):
    with SequenceStream(server, sequence_length=1, batch_size=2 * BLOCKS * LENGTH) as stream:
        drawn = list(itertools.islice(stream.as_numpy(), batches))
    return Draws(
        numbers=np.concatenate([batch["observation/number"].ravel() for batch in drawn]),
        keys=np.concatenate([batch["key"] for batch in drawn]),
        weights=np.concatenate([batch["weight"] for batch in drawn]),
    )


def weights_match_priorities(server):
    numbers, _, weights = draw(server, 5)
    return np.allclose(1 / weights, RELATIVE_PROBABILITY[numbers // LENGTH], rtol=1e-4)


def prioritize(server):
    steps.write(server, steps.episodes([1000])[: BLOCKS * LENGTH])
    numbers, keys, _ = draw(server, 30)
    with SequenceStream(server, sequence_length=1, batch_size=1) as stream:
        stream.update_priorities(keys, PRIORITIES[numbers // LENGTH])
    processes.until(lambda: weights_match_priorities(server), "the new priorities", 20)


@pytest.fixture(scope="module")
def server():
    with ReplayServer(config()) as server:
        prioritize(server)
        yield server


def test_frequencies_match_priorities_and_weights_undo_them(server):
    numbers, _, weights = draw(server, 300)
    observed = np.bincount(numbers[numbers % LENGTH == 0] // LENGTH)  # One step for each block.
    expected = observed.sum() * RELATIVE_PROBABILITY / BLOCKS
    statistic = ((observed - expected) ** 2 / expected).sum()
    assert tfp.distributions.Chi2(np.float64(BLOCKS - 1)).cdf(statistic) < 1 - 1e-6
    uniform_mean = (BLOCKS * LENGTH - 1) / 2
    assert np.average(numbers, weights=weights) == pytest.approx(uniform_mean, rel=0.05)
    assert numbers.mean() > 1.25 * uniform_mean


def test_a_dataset_pairs_each_batch_with_its_keys_and_weights(server):
    with SequenceStream(server, sequence_length=1, batch_size=9) as stream:
        batch, info = next(iter(stream.as_dataset()))
    blocks = batch.observation["number"].numpy()[:, 0] // LENGTH
    assert info["weight"].numpy() == pytest.approx(1 / RELATIVE_PROBABILITY[blocks])
    assert info["key"].shape == (9,)


@pytest.mark.parametrize("bad", [-1.0, np.nan, np.inf])
def test_a_bad_priority_is_refused_by_the_stream_and_the_server(server, caplog, bad):
    keys = draw(server, 1).keys[:2]
    values = np.array([5.0, bad])
    with (
        SequenceStream(server, sequence_length=1, batch_size=1) as stream,
        pytest.raises(SluiceError, match="a priority must be a number from 0"),
    ):
        stream.update_priorities(keys, values)
    with Connection(server.address) as connection:
        update = chunks.bytes_request(INBOX, block_priorities_of_release_0_1(keys, values))
        connection.open_inserts().send(update)
        processes.until(lambda: "none of this update" in caplog.text, "the server's refusal", 20)
    assert weights_match_priorities(server)


def test_priorities_survive_a_restart_and_another_block_length(run_dir):
    with ReplayServer(config(), run_dir=run_dir) as server:
        prioritize(server)
        keys = set(draw(server, 5).keys)
    with ReplayServer(config(), run_dir=run_dir) as server:
        assert weights_match_priorities(server)
        assert keys.isdisjoint(draw(server, 5).keys)
    with ReplayServer(config(block_length=LENGTH // 2), run_dir=run_dir) as server:
        assert weights_match_priorities(server)


def test_importance_weights_are_at_most_one_in_each_batch():
    weights = targets.importance_weights(np.array([[1, 4, 16], [9, 9, 36]]), 0.5)
    assert weights.tolist() == [[1, 0.5, 0.25], [1, 1, 0.5]]


def test_a_learner_anneals_its_weights_and_its_priorities_are_saved(run_dir):
    config = tiny("sac", replay__prioritized=True)
    train(run_dir, config)
    exponents = [m["importance_exponent"] for m in processes.metrics(run_dir) if m["updates"]]
    assert exponents == sorted(exponents)
    assert 0.4 < exponents[0] < exponents[-1] == 1
    with (
        ReplayServer(config, run_dir=run_dir) as server,
        SequenceStream(server, sequence_length=2, batch_size=500) as stream,
    ):
        assert len(set(next(stream.as_numpy())["weight"])) > 3
