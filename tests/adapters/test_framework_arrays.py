"""The client itself, with no adapter, takes the arrays and containers of PyTorch and JAX."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from tensordict import TensorDict, tensorclass

from sluice_client import Reader, Weights, Writer

ARRAYS = {
    "torch": torch.tensor,
    "gradients": lambda values: torch.tensor(values, requires_grad=True) * 1,
    "jax": jnp.asarray,
}


@dataclasses.dataclass
class Step:
    obs: object
    reward: object


@tensorclass
class TensorStep:
    obs: torch.Tensor
    reward: torch.Tensor


def rows_by_reward(service, buffer):
    """Returns the distinct rows of a small buffer, as (reward, obs, last) in order."""
    with Reader(service.address, buffer=buffer, batch_size=2000) as reader:
        batch = reader.sample()
    data = batch.data if isinstance(batch.data, dict) else batch.data._asdict()
    assert data["obs"].dtype == np.float32
    observations = map(tuple, data["obs"].tolist())
    return sorted(set(zip(data["reward"].tolist(), observations, batch.last.tolist(), strict=True)))


@pytest.mark.parametrize("make", ARRAYS.values(), ids=ARRAYS)
def test_a_writer_takes_arrays_in_a_dataclass_one_row_or_many_at_a_time(service, make):
    buffer = service.new()
    with Writer(service.address, buffer=buffer) as writer:
        writer.add(Step(make([0.0, 0.5]), make(0.0)), last=make(0.0) > 0)
        writer.add(Step(make([1.0, 1.5]), make(1.0)), last=make(1.0) > 0)
        transposed = make([[2.0, 3.0], [2.5, 3.5]]).T
        writer.extend(Step(transposed, make([2.0, 3.0])), last=make([0.0, 1.0]) > 0)
    assert rows_by_reward(service, buffer) == [(n, (n, n + 0.5), n % 2 == 1) for n in range(4)]


@pytest.mark.parametrize("container", [TensorDict, TensorStep])
@pytest.mark.parametrize("envs", [None, 2])
def test_a_writer_takes_a_tensordict_or_a_tensorclass(service, container, envs):
    buffer = service.new()
    reward = torch.arange(8.0).reshape((8,) if envs is None else (4, envs)).requires_grad_()
    obs = torch.stack([reward, reward + 0.5], dim=-1)
    steps = container(obs=obs, reward=reward, batch_size=reward.shape)
    with Writer(service.address, buffer=buffer, envs=envs) as writer:
        writer.add(steps[0])
        writer.add(steps[1])
        writer.extend(steps[2:])
    assert rows_by_reward(service, buffer) == [(n, (n, n + 0.5), False) for n in range(8)]


def test_a_tensordict_with_another_key_is_refused_by_name(service):
    with Writer(service.address, buffer=service.new()) as writer:
        writer.add(TensorDict(obs=torch.zeros(2)))
        with pytest.raises(ValueError, match="extra is new"):
            writer.add(TensorDict(obs=torch.zeros(2), extra=torch.zeros(())))


@pytest.mark.parametrize(
    "value", [torch.ones(2, dtype=torch.bfloat16), jnp.ones(2, jnp.bfloat16), jax.random.key(0)]
)
def test_a_row_with_a_dtype_that_numpy_lacks_is_refused_by_name(service, value):
    with Writer(service.address) as writer, pytest.raises(ValueError, match=r"^odd "):
        writer.add({"odd": value})


def test_a_state_dict_makes_another_network_compute_the_same(service):
    def make_network():
        return torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4))

    learner = make_network()
    actor = make_network()
    inputs = torch.randn(5, 3)
    learner(inputs)  # This moves the running statistics.
    with Weights(service.address, name="torch") as weights:
        weights.publish(learner.state_dict(keep_vars=True))
        _, state = weights.latest()
    actor.load_state_dict({name: torch.from_numpy(array) for name, array in state.items()})
    assert torch.equal(actor.eval()(inputs), learner.eval()(inputs))
    assert actor[1].num_batches_tracked == 1


def test_jax_parameters_come_back_as_the_same_tree(service):
    kernel = jax.random.normal(jax.random.key(0), (3, 4))
    parameters = {"layers": [(kernel, kernel[0].astype(jnp.bfloat16))], "step": jnp.int32(7)}
    with Weights(service.address, name="jax") as weights:
        weights.publish(parameters)
        _, fetched = weights.latest()
    assert jax.tree.structure(fetched) == jax.tree.structure(parameters)
    for got, given in zip(jax.tree.leaves(fetched), jax.tree.leaves(parameters), strict=True):
        assert got.dtype == given.dtype and jnp.array_equal(got, given)


def test_bfloat16_of_torch_comes_back_as_the_same_values_in_float32(service):
    kernel = torch.randn(3, 4).bfloat16()
    with Weights(service.address, name="bfloat16") as weights:
        weights.publish(TensorDict(kernel=kernel.T))
        _, fetched = weights.latest()
    assert torch.equal(torch.from_numpy(fetched["kernel"]), kernel.T.float())
