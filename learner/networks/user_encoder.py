"""Wraps the network that a user's function makes for `agent.encoder: module:function`."""

import contextlib
from collections.abc import Callable, Iterator, Sequence

import tensorflow as tf

from sluice_client.errors import ConfigError
from sluice_core import user_code
from sluice_core.policies.graph_policy import open_session
from sluice_core.spaces.leaves import Leaf, nest

from .layers import Variables

_KEY = "agent.encoder"
_MOST_ERROR_CHARACTERS = 600
_TRIAL_BATCH_SIZE = 2


class UserEncoder:
    """A user's Keras layer or `tf.Module`, which turns a whole observation into one vector.

    Args:
        reference: The function that makes it from the observation's specs, as `module:function`.
        leaves: The arrays of an observation.
        specs: The spec of each as the network gets it, without the batch axis.
        name: Begins the names of its variables.

    Attributes:
        trainable: The variables that gradients change, by their names in checkpoints.
        frozen: Its other variables, such as those of a pretrained part.

    Raises:
        ConfigError: The function is missing or fails, or its network gives no batch of vectors.
    """

    def __init__(
        self, reference: str, leaves: Sequence[Leaf], specs: Sequence[tf.TensorSpec], name: str
    ) -> None:
        self._leaves = leaves
        make_network = user_code.find_callable(_KEY, reference)
        nested_specs = nest(leaves, specs)
        with _blaming(f"{reference} failed when it was given the specs {nested_specs}"):
            self._network = make_network(nested_specs)
        if not isinstance(self._network, tf.Module) or not callable(self._network):
            raise ConfigError(
                f"{_KEY}: {reference} returned a {type(self._network).__name__}. "
                "Have it return a Keras layer or model, or a tf.Module that can be called."
            )
        blank = [tf.zeros((_TRIAL_BATCH_SIZE, *spec.shape), spec.dtype) for spec in specs]
        with _blaming(f"the network of {reference} failed on a batch of {nested_specs}"):
            output = self(blank)  # Keras makes the variables at the first call.
        _check_output(reference, output)

        trainable_ids = set(map(id, self._network.trainable_variables))
        self.trainable: Variables = {}
        self.frozen: Variables = {}
        for number, variable in enumerate(self._network.variables):
            group = self.trainable if id(variable) in trainable_ids else self.frozen
            group[f"{name}/user/{number}"] = variable

    def __call__(self, observation: Sequence[tf.Tensor]) -> tf.Tensor:
        """Turns a batch of each of an observation's arrays into [batch, features]."""
        return self._network(nest(self._leaves, observation))


def check_publishable(serialize_policy: Callable[[], bytes], reference: str) -> None:
    """Raises `ConfigError` unless actors can run the policy that has the user's encoder in it."""
    with _blaming(f"the network of {reference} does not convert to ONNX, which actors run"):
        open_session(serialize_policy())


def _check_output(reference: str, output: object) -> None:
    if isinstance(output, tf.Tensor):
        is_batch_of_vectors = output.shape.rank == 2 and output.shape[0] == _TRIAL_BATCH_SIZE
        if is_batch_of_vectors and output.dtype == tf.float32:
            return
        found = f"{output.dtype.name} of shape {output.shape}"
    else:
        found = f"a {type(output).__name__}"
    raise ConfigError(
        f"{_KEY}: for a batch of {_TRIAL_BATCH_SIZE}, the network of {reference} gave {found}. "
        "Have it give float32 of shape [batch, features], as a last Flatten layer does."
    )


@contextlib.contextmanager
def _blaming(what_failed: str) -> Iterator[None]:
    """Turns any error of the user's code into one that names the key, as no restart cures it."""
    try:
        yield
    except Exception as error:
        reason = f"{type(error).__name__}: {error}"[:_MOST_ERROR_CHARACTERS]
        raise ConfigError(f"{_KEY}: {what_failed}. Fix that function. {reason}") from None
