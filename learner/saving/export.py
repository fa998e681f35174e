"""A checkpoint's policy for use elsewhere: raw observations in, the environment's actions out."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import tensorflow as tf
from gymnasium.spaces import Box, Discrete

from sluice_client.errors import ConfigError, SluiceError
from sluice_core.envs.task import Task
from sluice_core.policies.graph_policy import open_session
from sluice_core.policies.policy import NEXT_STATE, STATE
from sluice_core.runs import exported
from sluice_core.runs.checkpoints import Checkpoint
from sluice_core.spaces import leaves
from sluice_core.spaces.actions import for_environment

from ..algorithms import registry
from ..networks.onnx_policy import OnnxPolicy
from . import saved_model, state

TOLERANCE = 1e-4

_BATCHES = (1, 31, 32, 32, 32)  # Of observations on which a file is checked.
_MOST_TIES = 2  # Of discrete choices that may differ among those.


class Export:
    def __init__(self, task: Task, checkpoint: Checkpoint) -> None:
        tf.config.set_visible_devices([], "GPU")
        self._task, self._steps = task, checkpoint.state["env_steps"]
        algorithm = registry.build(task)
        state.start_from(checkpoint, algorithm)
        self._policy, self._variables = algorithm.policy, list(algorithm.weights.values())
        self._state = [spec for spec in self._policy.inputs if spec.name == STATE]
        self._inputs = [
            tf.TensorSpec((None, *leaf.stacked.shape), leaf.field.dtype)
            for leaf in task.observations
        ] + self._state
        self.names = exported.input_names(task.observations) + [STATE] * len(self._state)

    def write_onnx(self, path: Path) -> None:
        """Writes the file, and raises unless it then acts as the checkpoint does."""
        try:
            graph = OnnxPolicy(self._act, self._inputs, self.names).serialize()
            open_session(graph)
        except Exception as error:
            if self._task.agent.policy_is_onnx:
                raise
            raise ConfigError(
                f"The agent's policy does not convert to ONNX: {str(error)[:300]} "
                "Use --saved_model in place of --output."
            ) from None
        model = onnx.ModelProto.FromString(graph)
        for value in (*model.graph.input, *model.graph.output):
            value.type.tensor_type.shape.dim[0].dim_param = "batch"
        onnx.helper.set_model_props(model, exported.metadata(self._task.config, self._steps))
        path.write_bytes(model.SerializeToString())
        session = open_session(path.read_bytes())
        outputs = [output.name for output in session.get_outputs()]

        def run(inputs: list[np.ndarray]) -> dict[str, np.ndarray]:
            results = session.run(None, dict(zip(self.names, inputs, strict=True)))
            return dict(zip(outputs, results, strict=True))

        self._check(run, "ONNX file")

    def write_saved_model(self, folder: Path) -> None:
        task = self._task
        saved_model.save(folder, task, self._act, self._state, self._variables, self._steps)
        self._check(saved_model.load(folder, task), "SavedModel")

    def live(self, inputs: list[Any]) -> dict[str, tf.Tensor]:
        """The policy that was trained, with its noise at rest. It takes what the export does."""
        seen = inputs[: len(self._task.observations)]
        count, own = tf.shape(seen[0])[0], self._policy.inputs
        fed = [tf.cast(array, spec.dtype) for array, spec in zip(seen, own, strict=False)]
        for spec in own[len(seen) :]:
            fed.append(inputs[-1] if spec.name == STATE else tf.zeros((count, *spec.shape[1:])))
        return self._policy.act(*fed)

    def _act(self, *inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        outputs, space = self.live(list(inputs)), self._task.action_space
        action = outputs["action"]
        if not isinstance(space, Discrete):
            action = tf.cast(action if space.dtype.kind == "f" else tf.round(action), tf.float64)
            # With Minimum and Maximum, the converter would take float64 bounds through float32.
            low, high = (tf.constant(bound, tf.float64) for bound in (space.low, space.high))
            action = tf.where(action < low, low, tf.where(action > high, high, action))
        kept = {name: outputs[name] for name in outputs.keys() & {NEXT_STATE}}
        return {"action": tf.cast(action, space.dtype), **kept}

    def _check(self, run: Any, what: str) -> None:
        space, rng, differing = self._task.action_space, np.random.default_rng(0), 0
        for count in _BATCHES:
            inputs = [sample(leaf, count, rng) for leaf in self._task.observations]
            inputs += [rng.random((count, s.shape[1]), np.float32) for s in self._state]
            got, live = run(inputs), self.live(inputs)
            wanted = {"action": np.array(for_environment(space, live["action"].numpy()))}
            wanted |= {name: live[name].numpy() for name in live.keys() & {NEXT_STATE}}
            for name, values in wanted.items():
                if (got[name].shape, got[name].dtype) != (values.shape, values.dtype):
                    differing += _MOST_TIES + 1
                elif values.dtype.kind != "f":
                    differing += np.count_nonzero((got[name] != values).reshape(count, -1).any(1))
                else:
                    scale = max(np.abs(values).max(), 1)
                    close = np.allclose(
                        got[name], values, 0, max(TOLERANCE, np.finfo(values.dtype).eps) * scale
                    )
                    differing += 0 if close else _MOST_TIES + 1
        if differing > _MOST_TIES:
            raise SluiceError(
                f"The {what} does not act as the checkpoint does, so it was not kept. "
                "A policy of your own must not draw random numbers, or keep state in variables."
            )


def sample(leaf: leaves.Leaf, count: int, rng: np.random.Generator) -> np.ndarray:
    space, shape = leaf.space, (count, *leaf.stacked.shape)
    if not isinstance(space, Box):
        space.seed(int(rng.integers(2**31)))
        frames = [space.sample() for _ in range(count * leaf.frames)]
        return np.array(frames, leaf.field.dtype).reshape(shape)
    # Box.sample fails where a space writes infinity as its dtype's largest number.
    low, high = (bound.astype(np.float64).clip(-1e30, 1e30) for bound in (space.low, space.high))
    values = low + (high - low) * rng.random(shape, np.float32)
    if (is_wide := high - low > 1e5).any():
        values = np.where(is_wide, np.clip(3 * rng.standard_normal(shape), low, high), values)
    return (values if leaf.field.dtype[0] == "f" else np.rint(values)).astype(leaf.field.dtype)
