import pytest

from sluice_client.errors import ConfigError
from sluice_core.config import loader
from sluice_core.envs.task import make_task
from tests.support.processes import tiny

ANY = "tests.toy_envs:AnySpaces-v0"


@pytest.mark.parametrize(
    ("agent", "env", "message"),
    [
        ("sac", {"id": "tests.toy_envs:Counting-v0", "kwargs": {"bound": 1e999}}, "dimension 1 of"),
        ("sac", {"id": "CartPole-v1"}, "needs Box actions"),
        ("ppo", {"id": "CartPol-v1"}, "env.id: .* `CartPole`"),
        ("ppo", {"id": "nowhere:Thing-v0"}, "env.id: .* 'nowhere'"),
        ("ppo", {"id": "CartPole-v1", "kwargs": {"gravty": 1}}, "env.kwargs .* 'gravty'"),
        ("ppo", {"id": ANY, "kwargs": {"observation": "text", "action": "scalar"}}, "Text space"),
        ("sac", {"id": ANY, "kwargs": {"observation": "scalar", "action": "binary"}}, "MultiBin"),
    ],
)
def test_an_environment_that_cannot_work_is_refused_by_key(agent, env, message):
    with pytest.raises(ConfigError, match=message):
        make_task(loader.load(tiny(agent, env=env)))
