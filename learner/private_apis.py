"""Every use of a private member of TF-Agents, and the learner's two of Keras and TensorFlow.

Private members may change in any release, so this is the file to check when those libraries are
upgraded. Each use says why no public member serves.

Outside the learner, `sluice/streams/direct_iteration.py` also uses private members, of
TensorFlow's `tf.data`, and `sluice/stock_client.py` those of Reverb's client. Check them too.
"""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2
from tf_agents.agents.sac.sac_agent import SacAgent
from tf_agents.policies import TFPolicy
from tf_agents.trajectories import PolicyStep, TimeStep


class SacLosses(SacAgent):
    """A `SacAgent` whose losses use actions that the caller has sampled.

    Attributes:
        sampled: The actions and their log probabilities. Set it before asking for a loss: to those
            of the next time steps for `critic_loss`, and of the time steps for the other two.
    """

    sampled: tuple[tf.Tensor, tf.Tensor]

    @property
    def log_temperature(self) -> tf.Variable:
        """The logarithm of the entropy's weight, which TF-Agents calls alpha.

        The agent makes this variable itself and has no accessor for it, but Sluice's optimizer
        must train it and checkpoints must hold it.
        """
        return self._log_alpha

    def _actions_and_log_probs(self, time_steps: TimeStep, training: bool = False) -> Any:
        """Returns `sampled`, where `SacAgent` would sample from its policy.

        The public losses take no sample, and each would draw its own with TensorFlow's random
        numbers. Sluice has one sample serve two losses, and takes its noise from the batch, so that
        an update is the same on any number of devices.
        """
        return self.sampled


class FunctionPolicy(TFPolicy):
    """A `TFPolicy` that acts by calling a function, so that `PolicySaver` can save that function.

    `PolicySaver` takes only a `TFPolicy`, and the only way to define one is to override the two
    private methods below.
    """

    def __init__(
        self,
        time_step_spec: TimeStep,
        action_spec: Any,
        state_spec: Any,
        act: Callable[[Any, Any], PolicyStep],
        variables: Sequence[tf.Variable],
    ) -> None:
        """`act` takes an observation and the policy's state, and reads `variables`."""
        super().__init__(time_step_spec, action_spec, state_spec, clip=False)
        self._act = act
        self._weights = variables

    def _variables(self) -> list[tf.Variable]:
        return list(self._weights)

    def _action(self, time_step: TimeStep, policy_state: Any, seed: Any = None) -> PolicyStep:
        return self._act(time_step.observation, policy_state)


class LegacyAdam(tf.keras.optimizers.legacy.Adam):
    """Keras' legacy Adam, whose state can be made before the first update."""

    def create_state(self, variables: Sequence[tf.Variable]) -> None:
        """Makes the step counter and the moments of `variables`, for a checkpoint to fill.

        The only public way to have them made is to apply gradients, which would count as a step.
        """
        self._create_all_weights(variables)


def freeze_variables(function: Any) -> Any:
    """Returns a copy of a concrete function in which each variable is a constant of the same name.

    TensorFlow has no public form of this. tf2onnx's `from_function` does it too, but then folds the
    constants together, after which new weights could not be put in their places. Loops, as in
    an LSTM, are left whole, since tf2onnx cannot convert them once they are lowered.
    """
    return convert_variables_to_constants_v2(function, lower_control_flow=False)
