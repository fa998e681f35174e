"""Works out where a file's episodes end, from the arrays in which various libraries mark that.

Each function changes `flags`, which has a whole dataset's `terminals`, `timeouts` and `unfinished`.
"""

import logging

import numpy as np

from ..steps import Steps, ends_episode

_log = logging.getLogger("sluice")

# Arrays that tell episodes apart, but do not say why one ended.
_LAST_STEP_MARKERS = ("episode_terminals", "episode_ends", "dones", "done", "is_last")
_FIRST_STEP_MARKERS = ("episode_starts", "is_first")
EPISODE_NUMBERS = ("episode_ids", "episode_id", "episode_index")
MARKERS = (*_LAST_STEP_MARKERS, *_FIRST_STEP_MARKERS, *EPISODE_NUMBERS)


def add_marked_ends(flags: Steps, name: str, values: np.ndarray) -> None:
    """Truncates each episode that one of the `MARKERS` ends, unless it terminated."""
    if name in _LAST_STEP_MARKERS:
        is_last = values
    elif name in _FIRST_STEP_MARKERS:
        is_last = np.append(values[1:], False)
    else:
        is_last = np.append(values[1:] != values[:-1], False)
    flags["timeouts"] |= is_last & ~flags["terminals"]


def add_time_limit(flags: Steps, max_steps: int) -> None:
    """Truncates each episode that reaches `max_steps` steps without terminating."""
    positions = np.arange(len(flags["terminals"]))
    is_first = np.append(True, flags["terminals"][:-1])
    first_positions = np.maximum.accumulate(positions * is_first)
    at_limit = (positions - first_positions + 1) % max_steps == 0
    truncated = at_limit & ~flags["terminals"]
    flags["timeouts"] |= truncated
    if truncated.any():
        _log.warning(
            "With no timeouts, episodes end at the environment's time limit of %d steps. "
            "If the dataset's was another, set env.max_episode_steps.",
            max_steps,
        )


def end_last_episode(flags: Steps) -> None:
    """Marks the last episode unfinished if it has no end, and truncates every unfinished one."""
    flags["unfinished"][-1:] |= ~ends_episode(flags)[-1:]
    flags["unfinished"] &= ~flags["terminals"]
    flags["timeouts"] |= flags["unfinished"]


def leave_out_truncated_steps(flags: Steps) -> np.ndarray:
    """Returns which steps to keep of a file without `next_observations`.

    Nothing says where a truncated step led, so its episode must end one step earlier.
    """
    kept = flags["terminals"] | ~flags["timeouts"]
    becomes_last = ~kept[1:] & ~ends_episode(flags)[:-1]
    flags["timeouts"][:-1] |= becomes_last
    flags["unfinished"][:-1] |= becomes_last & flags["unfinished"][1:]
    left_out = np.count_nonzero(~kept)
    if left_out:
        _log.warning(
            "With no next_observations, the last step of each episode that did "
            "not terminate is left out: %d in all.",
            left_out,
        )
    return kept
