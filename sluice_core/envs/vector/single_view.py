"""Shows a vector of one environment as an ordinary one, to evaluate in or to read spaces from."""

from typing import Any

import gymnasium
import numpy as np

from sluice_core.spaces.actions import action_leaves
from sluice_core.spaces.leaves import from_leaves

from .stepper import Stepper


class SingleView(gymnasium.Env):
    """The only environment of a vector. It has no `spec`, as `gymnasium.make` cannot make it.

    Attributes:
        vector: The vector environment, which `close` closes.
        has_time_limit: Whether its episodes are known to be truncated at some length.
    """

    def __init__(self, stepper: Stepper) -> None:
        self.vector = stepper.env
        self.observation_space = self.vector.single_observation_space
        self.action_space = self.vector.single_action_space
        self.metadata = self.vector.metadata
        self.render_mode = self.vector.render_mode
        self.has_time_limit = stepper.has_time_limit
        self._stepper = stepper
        self._action_leaves = action_leaves(self.action_space)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        """Begins an episode. It takes no options."""
        call = self._stepper.reset(seed)
        return self._stepper.observation_of(call, 0), call.info_of(0)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Any]:
        """Steps the environment. Once its episode has ended, `reset` must come next."""
        batches = (
            np.asarray(leaf.extract(action), leaf.space.dtype)[None] for leaf in self._action_leaves
        )
        call = self._stepper.advance(from_leaves(self.action_space, batches))
        return (
            self._stepper.observation_of(call, 0),
            float(call.rewards[0]),
            bool(call.terminated[0]),
            bool(call.truncated[0]),
            call.info_of(0),
        )

    def render(self) -> Any:
        """Returns the environment's frame, or None if the vector gives none."""
        frames = self.vector.render()
        return None if frames is None else frames[0]

    def close(self) -> None:
        """Closes the vector environment."""
        self.vector.close()
