"""Small messages for the tests of the server's parts."""

import numpy as np

from sluice_client.wire import message
from sluice_client.wire.layout import Field, Layout, RowKind

LAYOUT = Layout(
    "gymnasium",
    (Field(("reward",), "float32"), Field(("terminated",), "bool"), Field(("truncated",), "bool")),
)
KINDS = {
    "s": RowKind.STEP,
    "T": RowKind.STEP,  # One that terminates its episode.
    "L": RowKind.STEP,  # One that reaches its episode's time limit.
    "r": RowKind.RESET,
    ".": RowKind.IDLE,
    "x": RowKind.GAP,
}


def header(**fields):
    """The header of writer 1's heartbeat, with `fields` changed."""
    defaults = {
        "writer": 1,
        "name": "test",
        "sequence_number": 0,
        "steps": 0,
        "calls": 0,
        "first_rows": (0,),
        "layout": message.encode_layout(LAYOUT),
    }
    return message.Header(**(defaults | fields))


def reward_of(env, row_number):
    return 1000 * env + row_number + 1


def encoded(*envs, first_rows=None, reward=None, **fields):
    """A message with a string of `KINDS` for each environment. A row's reward tells it apart."""
    letters = np.array([list(env) for env in envs], "U1").T  # [calls, envs]
    first_rows = first_rows or (0,) * len(envs)
    kinds = np.zeros(letters.shape, np.uint8)
    for letter, kind in KINDS.items():
        kinds[letters == letter] = kind
    row_numbers = first_rows + np.cumsum(letters != ".", axis=0) - 1
    rewards = reward_of(np.arange(len(envs)), row_numbers)
    if reward is not None:
        rewards = np.full(letters.shape, reward)
    columns = [kinds, rewards.astype(np.float32), letters == "T", letters == "L"]
    return message.encode(
        header(calls=len(letters), first_rows=tuple(first_rows), **fields),
        [column.tobytes() for column in columns],
    )


def decoded(*envs, **options):
    return message.decode(encoded(*envs, **options))
