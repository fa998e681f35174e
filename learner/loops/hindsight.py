"""Gives n-step transitions goals that their episodes went on to achieve, for `replay.hindsight`.

A row holds an action, and the reward and the observation that it led to. A block is a run of one
environment's rows. The client's `Relabeller` chooses the goals and has their rewards computed.
"""

import contextlib
import logging
from collections.abc import Iterator

import numpy as np

from sluice_client.reading.decoding import Columns
from sluice_client.reading.episode_bounds import EpisodeLimit
from sluice_client.reading.n_step import TransitionRows, n_step_returns
from sluice_client.reading.relabelling import Relabeller
from sluice_client.reading.row_parts import find_part
from sluice_client.transforms import Hindsight
from sluice_core.config.schema import Config
from sluice_core.envs import goals
from sluice_core.spaces.leaves import as_input

from .transitions import TransitionExtractor

_log = logging.getLogger("sluice")

_REWARDS_CHECKED_IN_FETCH = 64
_REWARD_TOLERANCE = 1e-4


@contextlib.contextmanager
def opened(config: Config) -> Iterator[Hindsight | None]:
    """Yields the relabelling that the config asks for, if any, with its environment's functions.

    Raises `ConfigError` if the environment does not suit hindsight.
    """
    section = config.replay.hindsight
    if section is None or config.env is None:
        yield None
        return
    with goals.opened(config.env) as env:
        yield Hindsight(
            env.compute_reward,
            strategy=section.strategy,
            share=section.share,
            compute_terminated=env.compute_terminated,
        )


class HindsightExtractor:
    """A `WindowExtractor` of the transitions in finished episodes, some of them with new goals.

    All steps of a transition get the same goal. Their rewards are summed under it, up to the first
    step that terminates under it.

    Args:
        transitions: Makes the transitions as they happened.
        hindsight: Says how to change them.
        limit: The longest episode that the blocks keep together.
        buffer: The name of their buffer, for a warning.
        rng: Draws the goals.
    """

    def __init__(
        self,
        transitions: TransitionExtractor,
        hindsight: Hindsight,
        limit: EpisodeLimit,
        buffer: str,
        rng: np.random.Generator,
    ) -> None:
        block_format = transitions.block_format
        self._transitions = transitions
        self._finder = TransitionRows(block_format, transitions.n_step)
        self._relabeller = Relabeller(block_format, hindsight, limit, rng)
        self._reward_check = _RewardCheck(transitions, hindsight, buffer, rng)
        self._goal_names_by_leaf = {
            index: leaf.field.name
            for index, leaf in enumerate(transitions.leaves)
            if leaf.keys[0] == goals.DESIRED_GOAL
        }

    def starts(self, rows: Columns) -> np.ndarray:
        """Returns the first row of each transition whose episode has ended."""
        starts = self._relabeller.starts(self._finder, rows)
        self._reward_check.check(rows, steps=starts + 1)
        return starts

    def gather(self, rows: Columns, starts: np.ndarray) -> Columns:
        """Returns the transitions at `starts`, in the columns of `TransitionExtractor.gather`."""
        windows = self._finder.locate(rows, starts)
        positions = np.where(windows.mask, windows.positions, starts[:, None])
        frames = self._transitions.block_format.frames(rows, positions)
        # Each is [transitions, n_step + 1, ...]. The rest of an observation is never changed.
        relabelled = {name: rows[name][positions] for name in ("reward", "terminated")}
        relabelled |= {name: rows[name][frames] for name in self._goal_names_by_leaf.values()}
        self._relabeller.relabel(rows, windows, relabelled)

        terminated = relabelled["terminated"][:, 1:]
        is_step = windows.mask[:, 1:].copy()
        is_step[:, 1:] &= ~terminated[:, :-1]
        returns = n_step_returns(
            rewards=relabelled["reward"][:, 1:],
            terminated=terminated,
            is_step=is_step,
            gamma=self._transitions.gamma,
        )
        batch = self._transitions.gather_with(rows, starts, returns)
        for index, name in self._goal_names_by_leaf.items():
            goal = as_input(relabelled[name])
            batch[f"before/{index}"] = goal[:, 0]
            batch[f"after/{index}"] = goal[np.arange(len(starts)), returns.steps]
        return batch


class _RewardCheck:
    """Warns once if stored rewards are not those that `compute_reward` gives for the real goals.

    The transitions with new goals would then be of another task than the rest.
    """

    def __init__(
        self,
        transitions: TransitionExtractor,
        hindsight: Hindsight,
        buffer: str,
        rng: np.random.Generator,
    ) -> None:
        layout = transitions.block_format.layout
        self._achieved = find_part(layout, ("observation", goals.ACHIEVED_GOAL), "hindsight")
        self._desired = find_part(layout, ("observation", goals.DESIRED_GOAL), "hindsight")
        self._compute_reward = hindsight.compute_reward
        self._buffer = buffer
        self._rng = rng
        self._has_warned = False

    def check(self, rows: Columns, steps: np.ndarray) -> None:
        """Compares a few of the rows at the positions `steps`."""
        if self._has_warned or not len(steps):
            return
        steps = self._rng.choice(steps, _REWARDS_CHECKED_IN_FETCH)
        stored = rows["reward"][steps]
        achieved = self._achieved.at(rows, steps)
        desired = self._desired.at(rows, steps)
        computed = self._compute_reward(achieved, desired, {})
        differs = ~np.isclose(stored, computed, rtol=_REWARD_TOLERANCE, atol=_REWARD_TOLERANCE)
        if differs.any():
            self._has_warned = True
            _log.warning(
                "A step in %s has the reward %g, but compute_reward gives %g for its goals, so "
                "replay.hindsight mixes two kinds of reward. Make them agree: a wrapper that "
                "changes rewards or goals needs a compute_reward of its own.",
                self._buffer,
                stored[differs][0],
                computed[differs][0],
            )
