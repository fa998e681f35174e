"""Reads `TF_CONFIG`, the environment variable that lists the learners of a run on several hosts."""

import json
from typing import NamedTuple

from sluice_client.errors import ConfigError


class Cluster(NamedTuple):
    """The learners that train together.

    Attributes:
        size: How many there are.
        own_index: This learner's place among them. The first, 0, is the chief, which leads them.
    """

    size: int
    own_index: int


def parse(tf_config: str) -> Cluster:
    """Returns the cluster that the JSON text describes. Empty text means that there is one learner.

    Raises:
        ConfigError: If the text is malformed, or its task is not a member of its cluster.
    """
    try:
        content = json.loads(tf_config or "{}")
        if not content:
            return Cluster(size=1, own_index=0)
        members: list[tuple[str, int]] = []
        for task_type in ("chief", "worker"):
            addresses = content["cluster"].get(task_type, ())
            members += [(task_type, index) for index in range(len(addresses))]
        own_task = (content["task"]["type"], int(content["task"]["index"]))
        return Cluster(size=len(members), own_index=members.index(own_task))
    except (ValueError, KeyError, TypeError, AttributeError):
        raise ConfigError(
            'TF_CONFIG must name this learner in its cluster, as in {"cluster": {"worker": '
            '["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}. Fix it, or unset it.'
        ) from None
