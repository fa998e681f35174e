import json

import pytest

from learner.updates import cluster
from sluice_client.errors import ConfigError

HOSTS = {"worker": ["a:1", "b:1"], "chief": ["c:1"]}


def tf_config(task_type, index):
    return json.dumps({"cluster": HOSTS, "task": {"type": task_type, "index": index}})


@pytest.mark.parametrize("text", ["", "{}"])
def test_without_a_cluster_the_learner_is_alone(text):
    assert cluster.parse(text) == cluster.Cluster(size=1, own_index=0)


def test_a_chief_comes_before_the_workers():
    assert cluster.parse(tf_config("chief", 0)) == cluster.Cluster(size=3, own_index=0)
    assert cluster.parse(tf_config("worker", 1)) == cluster.Cluster(size=3, own_index=2)


@pytest.mark.parametrize("text", ["{", "[1]", tf_config("worker", 2), tf_config("ps", 0)])
def test_text_that_does_not_place_this_learner_is_refused(text):
    with pytest.raises(ConfigError, match="TF_CONFIG must name this learner"):
        cluster.parse(text)
