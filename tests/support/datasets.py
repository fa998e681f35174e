"""Small journals and datasets, and the two dataset commands run in this process."""

import contextlib
import io
import threading

import gymnasium
import minari
import numpy as np
from gymnasium import spaces

from replay_server.durability.journal import Journal
from sluice.commands import export_replay, import_replay
from sluice_client.wire import message
from sluice_client.wire.layout import RowKind
from sluice_core.config import loader
from sluice_core.envs.task import make_task
from sluice_core.processes.flags import Flags
from sluice_core.runs.config_history import save_config
from tests import toy_envs
from tests.support.processes import ROOT, config_flag, tiny

SAVED_RUN = ROOT / "tests/released/data/run_format_1"
PICTURES = spaces.Dict(
    colour=spaces.Box(0, 255, (32, 33, 3), np.uint8),
    grey=spaces.Box(0, 255, (32, 33), np.uint8),
    channel=spaces.Box(0, 255, (32, 32, 1), np.uint8),
    grid=spaces.Box(0, 255, (7, 7, 3), np.uint8),
)
OBSERVATIONS = {
    **toy_envs.OBSERVATION_SPACES,
    "pictures": PICTURES,
    "large": spaces.Box(0, 255, (20_000,), np.uint8),
}


class Sampled(gymnasium.Env):
    """An environment that has spaces, given by name, and is never stepped."""

    def __init__(self, observation, action):
        self.observation_space = OBSERVATIONS[observation]
        self.action_space = toy_envs.ACTION_SPACES[action]


gymnasium.register("Sampled-v0", Sampled)


def sampled(observation, action):
    """A config for SAC, or DQN if the action is discrete, on an environment with those spaces."""
    kwargs = {"observation": observation, "action": action}
    agent = "dqn" if action == "choices" else "sac"
    return tiny(agent, env={"id": "Sampled-v0", "kwargs": kwargs})


def run_command(module, *arguments, stop=None):
    """Runs a command in this process, and returns what it printed."""
    flags = Flags()
    module.COMMAND.define(flags)
    flags.parse("sluice", arguments)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert module.COMMAND.run(flags, stop or threading.Event()) == 0
    return printed.getvalue()


def export(run_dir, output):
    """Exports a run, and opens the result: an .npz file's arrays, or a Minari dataset."""
    run_command(export_replay, f"--run_dir={run_dir}", f"--output={output}")
    return dict(np.load(output)) if output.suffix else minari.MinariDataset(output / "data")


def import_into(dataset, run_dir, config=None, *more):
    """Imports a dataset into a run's folder, and returns what the command printed."""
    config = config_flag(run_dir.parent, config or tiny("sac"))
    return run_command(import_replay, f"--dataset={dataset}", f"--run_dir={run_dir}", config, *more)


def write_journal(run_dir, config, calls, fill, calls_a_message=4):
    """Writes a run whose journal holds `calls`, and returns its columns as `fill` left them.

    A call is a string with a letter for each environment: r a reset, s a step, T a step that
    terminates, L one that meets a time limit, . idle, x a gap.
    """
    config = loader.load(config)
    layout = make_task(config).layout
    letters = np.array([list(call) for call in calls])
    kinds = np.select(
        [letters == c for c in "r.x"], [RowKind.RESET, RowKind.IDLE, RowKind.GAP]
    ).astype("u1")
    columns = {f.name: np.zeros(letters.shape + f.shape, f.dtype) for f in layout.fields}
    columns |= {"terminated": letters == "T", "truncated": letters == "L"}
    fill(columns)
    (run_dir / "replay").mkdir(parents=True)
    save_config(run_dir, config)
    with Journal(run_dir / "replay/journal", 10**9) as saved:
        assert not list(saved.restore())
        for sequence_number, start in enumerate(range(0, len(calls), calls_a_message), 1):
            part = slice(start, start + calls_a_message)
            header = message.Header(
                writer=1,
                name="test",
                sequence_number=sequence_number,
                steps=0,
                calls=len(kinds[part]),
                first_rows=tuple((kinds[:start] != RowKind.IDLE).sum(axis=0).tolist()),
                layout=message.encode_layout(layout),
            )
            data = message.encode(header, [kinds[part], *(c[part] for c in columns.values())])
            saved.append(data, int((kinds[part] == RowKind.STEP).sum()))
        saved.sync({})
    return columns


def numbered(columns):
    """Each row observes, and is rewarded with, 100 times its environment plus its call."""
    calls, envs = np.indices(columns["reward"].shape)
    numbers = 100 * envs + calls
    columns["reward"][:] = numbers
    columns["observation"][..., 0] = numbers


def outline(arrays):
    """Each step as `from>to`, by its observations' first values, and a letter for each flag."""
    marks = {"start_missing": "?", "terminals": "T", "timeouts": "L", "unfinished": "U"}
    name = "observations" if "observations" in arrays else "observations/number"
    before, after = (arrays[n].reshape(len(arrays[n]), -1)[:, 0] for n in (name, "next_" + name))
    return " ".join(
        f"{a:.0f}>{b:.0f}" + "".join(mark for flag, mark in marks.items() if arrays[flag][i])
        for i, (a, b) in enumerate(zip(before, after, strict=True))
    )


def by_hand(count=6, **changes):
    """Episodes of three steps in D4RL's names, as NumPy's default dtypes."""
    number = np.arange(count)
    observations = np.repeat((number + number // 3)[:, None], 4, axis=1).astype(float)
    arrays = {
        "observations": observations,
        "next_observations": observations + 1,
        "actions": np.zeros((count, 2)),
        "rewards": number * 1.0,
        "terminals": number % 6 == 2,
        "timeouts": number % 6 == 5,
    }
    return {name: array for name, array in (arrays | changes).items() if array is not None}


def save_npz(folder, arrays):
    """Saves arrays as a user would, and returns the file."""
    np.savez(folder / "hand.npz", **arrays)
    return folder / "hand.npz"
