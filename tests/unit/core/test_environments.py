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
        (
            "dqn",
            {"id": ANY, "kwargs": {"observation": "scalar", "action": "mixed"}},
            "needs discrete",
        ),
        ("dqn", {"id": ANY, "kwargs": {"observation": "scalar", "action": "17 keys"}}, "of 65,536"),
        ("sac", {"id": "Pendulum-v1", "action_mask": "mask"}, "sac would not obey it"),
        ("ppo", {"id": "Pendulum-v1", "action_mask": "mask"}, "no discrete part to mask"),
        ("ppo", {"id": "CartPole-v1", "action_mask": "mask", "action_repeat": 2}, "would repeat"),
    ],
)
def test_an_environment_that_cannot_work_is_refused_by_key(agent, env, message):
    with pytest.raises(ConfigError, match=message):
        make_task(loader.load(tiny(agent, env=env)))
