"""Exports a checkpoint's policy for use without Sluice, as an ONNX file or a SavedModel.

An exported policy takes raw observations, and gives actions that the environment takes as they are.
It does not explore.
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import tensorflow as tf
from gymnasium.spaces import Box

from sluice_client.errors import ConfigError, SluiceError
from sluice_core.envs.task import Task
from sluice_core.policies.graph_policy import open_session
from sluice_core.policies.policy import NEXT_STATE, STATE, observation_input
from sluice_core.runs import exported
from sluice_core.runs.checkpoints import Checkpoint
from sluice_core.spaces.actions import fitted

from ..algorithms import registry
from ..networks.onnx_policy import OnnxPolicy
from . import export_check, onnx_inputs, saved_model, state

_MOST_ERROR_CHARACTERS = 300


class Export:
    """A checkpoint's policy, loaded on the CPU and ready to be written in either format.

    Attributes:
        names: The names of the exported policy's inputs: each array of the observation, and then
            the recurrent state if it has one.
    """

    def __init__(self, task: Task, checkpoint: Checkpoint) -> None:
        tf.config.set_visible_devices([], "GPU")
        self._task = task
        self._env_steps = checkpoint.state["env_steps"]
        trainer = registry.build(task)
        state.start_from(checkpoint, trainer)
        self._policy = trainer.policy
        self._variables = list(trainer.weights.values())
        # One spec for a recurrent policy, and none for another.
        self._state_specs = [spec for spec in self._policy.inputs if spec.name == STATE]
        self.names = exported.input_names(task.observations, task.actions)
        self.names += [STATE] * len(self._state_specs)

    def write_onnx(self, path: Path) -> None:
        """Writes the policy as an ONNX file, and reads it back to check it.

        Raises:
            ConfigError: A user's own policy does not convert.
            SluiceError: The file does not act as the checkpoint does. The caller removes it.
        """
        model = onnx.ModelProto.FromString(self._convert_to_onnx())
        onnx_inputs.rename_inputs(model.graph, self.names)
        for value in (*model.graph.input, *model.graph.output):
            value.type.tensor_type.shape.dim[0].dim_param = "batch"
        onnx.helper.set_model_props(model, exported.metadata(self._task.config, self._env_steps))
        path.write_bytes(model.SerializeToString())
        self._check(self._load_onnx(path), "ONNX file")

    def write_saved_model(self, folder: Path) -> None:
        """Writes the policy as a TF-Agents SavedModel, and reads it back to check it.

        Raises:
            SluiceError: It does not act as the checkpoint does. The caller removes it.
        """
        saved_model.save(
            folder, self._task, self._act, self._state_specs, self._variables, self._env_steps
        )
        self._check(saved_model.load(folder, self._task), "SavedModel")

    def trained_outputs(self, inputs: list[Any]) -> dict[str, tf.Tensor]:
        """Runs the policy as it was trained on the export's inputs, with all its noise at zero."""
        leaf_count = len(self._task.observations)
        observation_specs = self._policy.inputs[:leaf_count]
        batch_size = tf.shape(inputs[0])[0]
        arguments = [
            tf.cast(array, spec.dtype)
            for array, spec in zip(inputs[:leaf_count], observation_specs, strict=True)
        ]
        for spec in self._policy.inputs[leaf_count:]:
            if spec.name == STATE:
                arguments.append(inputs[-1])
            else:
                arguments.append(tf.zeros((batch_size, *spec.shape[1:])))
        return self._policy.act(*arguments)

    def _act(self, *inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        """The function that is exported. It fits the trained policy's action to the space."""
        outputs = self.trained_outputs(list(inputs))
        results = {
            leaf.field.name: _fitted_in_graph(leaf.space, outputs[leaf.field.name])
            for leaf in self._task.actions
        }
        if NEXT_STATE in outputs:
            results[NEXT_STATE] = outputs[NEXT_STATE]
        return results

    def _convert_to_onnx(self) -> bytes:
        observation_specs = [
            tf.TensorSpec((None, *leaf.stacked.shape), leaf.field.dtype, observation_input(index))
            for index, leaf in enumerate(self._task.observations)
        ]
        input_specs = observation_specs + self._state_specs
        try:
            graph = OnnxPolicy(self._act, input_specs).serialize()
            open_session(graph)  # The converter may leave in operations that ONNX Runtime lacks.
        except Exception as error:
            if not self._task.agent.is_user_defined:
                raise  # The policy is Sluice's own, so the fault is not the user's.
            reason = str(error)[:_MOST_ERROR_CHARACTERS]
            raise ConfigError(
                f"The agent's policy does not convert to ONNX: {reason} "
                "Use --saved_model in place of --output."
            ) from None
        return graph

    def _load_onnx(self, path: Path) -> export_check.Act:
        session = open_session(path.read_bytes())
        output_names = [output.name for output in session.get_outputs()]

        def act(inputs: list[np.ndarray]) -> dict[str, np.ndarray]:
            outputs = session.run(None, dict(zip(self.names, inputs, strict=True)))
            return dict(zip(output_names, outputs, strict=True))

        return act

    def _check(self, act: export_check.Act, format_name: str) -> None:
        leaves = self._task.observations
        state_sizes = [spec.shape[1] for spec in self._state_specs]
        if not export_check.acts_alike(act, self._act_as_an_actor, leaves, state_sizes):
            raise SluiceError(
                f"The {format_name} does not act as the checkpoint does, so it was not kept. "
                "A policy of your own must not draw random numbers, or keep state in variables."
            )

    def _act_as_an_actor(self, inputs: list[np.ndarray]) -> dict[str, np.ndarray]:
        """What `_act` should give, with the action fitted by the actors' own NumPy code."""
        outputs = self.trained_outputs(inputs)
        results = {
            leaf.field.name: fitted(leaf.space, outputs[leaf.field.name].numpy())
            for leaf in self._task.actions
        }
        if NEXT_STATE in outputs:
            results[NEXT_STATE] = outputs[NEXT_STATE].numpy()
        return results


def _fitted_in_graph(space: Any, actions: tf.Tensor) -> tf.Tensor:
    """Casts one array of the action to its space's dtype. A `Box` is first rounded and clipped."""
    if isinstance(space, Box):
        if np.dtype(space.dtype).kind != "f":
            actions = tf.round(actions)
        actions = tf.cast(actions, tf.float64)
        low = tf.constant(space.low, tf.float64)
        high = tf.constant(space.high, tf.float64)
        # With Minimum and Maximum, the converter would take float64 bounds through float32.
        actions = tf.where(actions < low, low, tf.where(actions > high, high, actions))
    return tf.cast(actions, space.dtype)
