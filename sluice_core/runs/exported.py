"""Exported ONNX files: the names of their inputs, what they record, and running them."""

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


class Exported(NamedTuple):
    model: bytes
    config: Config
    env_steps: int


def input_names(leaves: Sequence[Leaf]) -> list[str]:
    """A dict's keys. Where those will not do, as in a tuple, they follow "observation"."""
    names = [path_name(leaf.keys) for leaf in leaves]
    is_dict = all(leaf.keys and isinstance(leaf.keys[0], str) for leaf in leaves)
    if is_dict and not {"", "action", STATE, NEXT_STATE}.intersection(names):
        return names
    return [leaf.field.name for leaf in leaves]


def metadata(config: Config, env_steps: int) -> dict[str, str]:
    learner = msgspec.structs.replace(config.learner, init_from=None)  # A path of this machine.
    return {
        "sluice.version": str(VERSION),
        "sluice.config": loader.to_yaml(msgspec.structs.replace(config, learner=learner)),
        "sluice.env_steps": str(env_steps),
    }


def read(path: Path) -> Exported:
    try:
        model = path.read_bytes()
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}. Give an .onnx file.") from None
    try:
        facts = open_session(model).get_modelmeta().custom_metadata_map
        version, text, steps = (facts[f"sluice.{k}"] for k in ("version", "config", "env_steps"))
    except Exception:  # onnxruntime's errors share no other base.
        raise ConfigError(f"{path} is not a whole file of `sluice export`. Export again.") from None
    if version != str(VERSION):
        raise ConfigError(
            f"{path} has format {version}, and this release reads {VERSION}. Upgrade."
        )
    return Exported(model, loader.load(yaml_text.parse(text, str(path))[0]), int(steps))


class ExportedPolicy(GraphPolicy):
    def __init__(self, model: bytes, leaves: Sequence[Leaf]) -> None:
        super().__init__()
        self.load(model)
        self._names = input_names(leaves)
        wanted = {name: tuple(shape) for name, shape in self._shapes.items() if name != STATE}
        given = {name: leaf.stacked.shape for name, leaf in zip(self._names, leaves, strict=True)}
        if wanted != given:
            raise ConfigError(
                f"env.id: the file takes {wanted}, but the environment gives {given}."
            )

    def _feed(self, observations: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        return dict(zip(self._names, observations, strict=True))
