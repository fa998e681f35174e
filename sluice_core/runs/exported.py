"""The ONNX files of `sluice export`: what they record, how inputs are named, and how they run."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from sluice_client.errors import ConfigError
from sluice_client.wire.layout import path_name
from sluice_core.config import loader, yaml_text
from sluice_core.config.schema import Config
from sluice_core.policies.graph_policy import GraphPolicy, open_session
from sluice_core.policies.policy import NEXT_STATE, STATE
from sluice_core.spaces.leaves import Leaf

VERSION = 1

# ONNX takes an empty name for a missing input, and the graph itself uses the others.
_UNUSABLE_NAMES = {"", "action", STATE, NEXT_STATE}


class Exported(NamedTuple):
    """An exported file: its ONNX graph, its run's config, and the steps that it was trained on."""

    model: bytes
    config: Config
    env_steps: int


def input_names(leaves: Sequence[Leaf], actions: Sequence[Leaf]) -> list[str]:
    """Returns the name of the exported graph's input for each array of the observation.

    A dict observation gives its own keys. Where those will not do, as in a tuple or where one of
    `actions` has the same name, the names are those of the row's fields: "observation/…".
    """
    unusable_names = _UNUSABLE_NAMES | {leaf.field.name for leaf in actions}
    names = [path_name(leaf.field.path[1:]) for leaf in leaves]
    is_dict = all(leaf.keys and isinstance(leaf.keys[0], str) for leaf in leaves)
    if is_dict and unusable_names.isdisjoint(names):
        return names
    return [leaf.field.name for leaf in leaves]


def metadata(config: Config, env_steps: int) -> dict[str, str]:
    """Returns the properties that an exported file records, which `read` takes back out."""
    learner = msgspec.structs.replace(config.learner, init_from=None)  # A path of this machine.
    return {
        "sluice.version": str(VERSION),
        "sluice.config": loader.to_yaml(msgspec.structs.replace(config, learner=learner)),
        "sluice.env_steps": str(env_steps),
    }


def read(path: Path) -> Exported:
    """Reads an exported file.

    Raises `ConfigError` if it is missing, damaged or of another format.
    """
    try:
        model = path.read_bytes()
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}. Give an .onnx file.") from None
    try:
        recorded = open_session(model).get_modelmeta().custom_metadata_map
        version = recorded["sluice.version"]
        config_text = recorded["sluice.config"]
        env_steps = recorded["sluice.env_steps"]
    except Exception:  # onnxruntime's errors share no other base.
        raise ConfigError(f"{path} is not a whole file of `sluice export`. Export again.") from None
    if version != str(VERSION):
        raise ConfigError(
            f"{path} has format {version}, and this release reads {VERSION}. Upgrade."
        )
    config = loader.load(yaml_text.parse(config_text, str(path)).value)
    return Exported(model, config, int(env_steps))


class ExportedPolicy(GraphPolicy):
    """Runs an exported graph, which takes observations in the environment's own dtypes.

    Making one raises `ConfigError` if the graph's inputs do not match `leaves` in name and shape.
    """

    def __init__(self, model: bytes, leaves: Sequence[Leaf], actions: Sequence[Leaf]) -> None:
        super().__init__()
        self.load(model)
        self._names = input_names(leaves, actions)
        wanted = {name: tuple(shape) for name, shape in self._input_shapes.items() if name != STATE}
        given = {name: leaf.stacked.shape for name, leaf in zip(self._names, leaves, strict=True)}
        if wanted != given:
            raise ConfigError(
                f"env.id: the file takes {wanted}, but the environment gives {given}."
            )

    def _observation_inputs(self, observations: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        return dict(zip(self._names, observations, strict=True))
