"""Turns a batch of transitions into the `TensorDict` that TorchRL's losses take."""

import math
from typing import Any

import torch
from tensordict import TensorDict

from sluice_client.batch import Batch
from sluice_client.errors import ConfigError, DataError
from sluice_client.nests import structure

__all__ = ["to_tensordict"]

_FLAGS = ("done", "terminated", "truncated")
_NEXT_PREFIX = "next_"


def to_tensordict(batch: Batch, *, gamma: float | None = None) -> TensorDict:
    """Returns a batch as a `TensorDict` of [batch] or [batch, time], which shares its memory.

    Rows that have a `next` are taken to be in TorchRL's own form. In other rows, `reward`, `done`,
    `terminated` and `truncated` move under `next`, and so does each `next_NAME`, as `NAME`.

    Under `next`, the reward and those flags get the last axis of 1 that TorchRL expects, and the
    flags become booleans. A missing `done` is true at each episode's last row. The batch's `weight`
    becomes `priority_weight`, and its `age` becomes `sample_age` unless the rows have such a field.
    With a time axis, its `mask` becomes `("collector", "mask")`.

    Args:
        batch: From a `Reader`, or from PyTorch's `DeviceReader`.
        gamma: The loss's discount of one step. Rows that have a `discount` and no `next`, as n-step
            transitions do, need it. They get the `steps_to_next_obs` that gives that discount.

    Raises:
        ValueError: The rows are not transitions, or `gamma` is bad or is missing.
    """
    if not isinstance(batch, Batch):
        raise ConfigError(f"to_tensordict takes a whole Batch, but got a {type(batch).__name__}.")
    mask = torch.as_tensor(batch.mask)
    steps = TensorDict(batch_size=mask.shape, device=mask.device)
    _, leaves = structure.flatten(batch.data)
    has_next = any(path[:1] == ("next",) for path in leaves)
    for path, leaf in leaves.items():
        key = tuple(map(str, path)) or ("data",)
        steps[key if has_next else _torchrl_key(key)] = torch.as_tensor(leaf)

    _check_is_transition(steps)
    _complete_outcome(steps["next"], last=torch.as_tensor(batch.last))
    if "discount" in steps and not has_next:
        steps["steps_to_next_obs"] = _steps_of_discount(steps["discount"], gamma)

    if mask.ndim > 1:
        steps["collector", "mask"] = mask
    steps["priority_weight"] = _for_each_step(batch.weight, mask)
    steps.setdefault("sample_age", _for_each_step(batch.age, mask))
    return steps


def _for_each_step(values: Any, mask: torch.Tensor) -> torch.Tensor:
    """Repeats one value for each sequence along the time axis, if `mask` has one."""
    tensor = torch.as_tensor(values)
    return tensor[:, None].expand(mask.shape) if mask.ndim > 1 else tensor


def _torchrl_key(key: tuple[str, ...]) -> tuple[str, ...]:
    """Returns where TorchRL has a field of a row that is a whole transition."""
    name, *rest = key
    if name == "reward" or name in _FLAGS or name.startswith(_NEXT_PREFIX):
        return ("next", name.removeprefix(_NEXT_PREFIX), *rest)
    return key


def _check_is_transition(steps: TensorDict) -> None:
    outcome = steps.get("next", None)
    names = set() if outcome is None else set(outcome.keys())
    has_end = "terminated" in names or "done" in names
    has_observation = bool(names - {"reward", *_FLAGS})
    if not ("reward" in names and has_end and has_observation):
        raise DataError(
            "TorchRL's losses take transitions, but these rows lack a reward, an end flag or a "
            "next observation. Write rows with observation, action, reward, terminated and "
            "next_observation. Read those of a Recorder with a TransitionReader."
        )


def _complete_outcome(outcome: TensorDict, last: torch.Tensor) -> None:
    """Gives the `next` of some steps the flags, the dtypes and the shapes that losses expect."""

    def with_last_axis(tensor: torch.Tensor) -> torch.Tensor:
        return tensor.unsqueeze(-1) if tensor.ndim == outcome.ndim else tensor

    # A Python float is stored as float64, which a loss would not mix with its float32.
    outcome["reward"] = with_last_axis(outcome["reward"]).to(torch.get_default_dtype())
    flags = {name: with_last_axis(outcome[name]).bool() for name in _FLAGS if name in outcome}
    if "done" not in flags:
        flags["done"] = flags["terminated"] | flags.get("truncated", False) | with_last_axis(last)
    if "terminated" not in flags:
        is_truncated = flags.get("truncated", torch.zeros_like(flags["done"]))
        flags["terminated"] = flags["done"] & ~is_truncated
    outcome.update(flags)


def _steps_of_discount(discount: torch.Tensor, gamma: Any) -> torch.Tensor:
    """Returns the power of `gamma` that each discount is. TorchRL takes no discount itself."""
    if not isinstance(gamma, int | float) or not 0 < gamma <= 1:
        raise ConfigError(
            "The rows have a `discount`, so to_tensordict needs the loss's gamma, above 0 and "
            f"up to 1, but gamma is {gamma!r}."
        )
    discount = discount.to(torch.get_default_dtype())
    if gamma == 1:
        return torch.ones_like(discount)
    # A discount of 0 comes with a termination, after which the loss looks no further.
    return torch.where(discount > 0, discount.log() / math.log(gamma), 1.0)
