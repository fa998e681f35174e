"""A writer takes its rows' priorities as arrays of PyTorch and JAX."""

import jax.numpy as jnp
import pytest
import torch

from sluice_client.writing.row_priorities import row_priorities

ARRAYS = {
    "gradients": lambda values: torch.tensor(values, requires_grad=True) * 1,
    "jax": jnp.asarray,
}


@pytest.mark.parametrize("make", ARRAYS.values(), ids=ARRAYS)
def test_priorities_may_be_one_for_each_row_or_one_for_all(make):
    assert row_priorities(make([0.5, 2.0]), (2,)).tolist() == [0.5, 2]
    assert row_priorities(make(3.0), (2,)).tolist() == [3, 3]
