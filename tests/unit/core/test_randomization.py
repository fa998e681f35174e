import gymnasium
import numpy as np
import pytest

from sluice_client.errors import ConfigError
from sluice_core.config import loader
from sluice_core.envs import environments

UNIFORM = {"type": "uniform", "low": 0.5, "high": 1.5}


def make(env_id, parameters, stage=lambda: 0, **more):
    env = {"id": env_id, "randomize": {"parameters": parameters, **more}}
    return environments.make(loader.load({"env": env}).env, stage=stage)


def draws(env, read, count):
    """What `read` finds in the environment after each of `count` resets, the first with a seed."""
    found = []
    for episode in range(count):
        env.reset(seed=None if episode else 0)
        found.append(read(env.unwrapped))
    return np.array(found)


def first_observation_after_a_push(env):
    env.reset(seed=1)
    return env.step(1)[0]


def test_a_mass_scaled_at_each_of_1000_resets_stays_within_its_range():
    env = make(
        "Hopper-v5", {"mass": {"attribute": "model.body.torso.mass", "scale": True, **UNIFORM}}
    )
    original = gymnasium.make("Hopper-v5").unwrapped.model.body_mass
    ratios = draws(env, lambda e: e.model.body_mass[1] / original[1], 1000)
    assert 0.5 <= ratios.min() < 0.55 and 1.45 < ratios.max() <= 1.5 and len(set(ratios)) == 1000
    model = env.unwrapped.model
    assert (model.body_mass[2:] == original[2:]).all()
    assert model.body_subtreemass[0] == pytest.approx(model.body_mass.sum())


@pytest.mark.parametrize(
    ("sampler", "mean", "deviation", "least", "most"),
    [
        ({"type": "constant", "value": 3}, 3, 0, 3, 3),
        (UNIFORM, 1, 12**-0.5, 0.5, 1.5),
        ({"type": "gaussian", "mean": 10, "std": 2}, 10, 2, 0, 20),
        ({"type": "gaussian", "mean": 0, "std": 1, "low": 0}, 0.399, 0.584, 0, 5),
        ({"type": "ranges", "ranges": [[1, 2], [7, 10]]}, 6.75, 3.13, 1, 10),
    ],
)
def test_each_sampler_draws_from_its_distribution(sampler, mean, deviation, least, most):
    drawn = draws(make("Pendulum-v1", {"g": sampler}), lambda env: env.g, 3000)
    assert (drawn.mean(), drawn.std()) == pytest.approx((mean, deviation), rel=0.06)
    assert least <= drawn.min() and drawn.max() <= most
    assert sampler["type"] != "ranges" or not ((drawn > 2) & (drawn < 7)).any()


def test_a_poles_length_changes_the_physics_as_if_it_were_built_so():
    env = make("CartPole-v1", {"length": {"type": "constant", "value": 2}})
    stock = gymnasium.make("CartPole-v1")
    built = gymnasium.make("CartPole-v1").unwrapped
    built.length = 2
    built.polemass_length = 2 * built.masspole
    ours, theirs, unchanged = map(first_observation_after_a_push, (env, built, stock))
    assert (ours == theirs).all() and (ours != unchanged).any()


@pytest.mark.parametrize(
    ("every", "unit", "lengths"),
    [
        (1, "episodes", [5] * 4),
        (2, "episodes", [10, 10]),
        (7, "steps", [7, 7, 6]),
        ("never", "episodes", [20]),
    ],
)
def test_a_draw_lasts_as_many_episodes_or_steps_as_asked(every, unit, lengths):
    env = make("tests.toy_envs:Film-v0", {"pay": UNIFORM}, every=every, unit=unit)
    paid = []
    for episode in range(4):
        env.reset(seed=None if episode else 0)
        paid += [env.step(np.zeros(1))[1] for _ in range(5)]
    assert [paid.count(value) for value in dict.fromkeys(paid)] == lengths


def test_a_seed_decides_the_draws_and_a_stage_replaces_only_what_it_names():
    stage = [0]
    parameters = {"pull": {"attribute": "g", **UNIFORM}, "m": {"type": "constant", "value": 7}}
    later = [{"at_progress": 0.5, "parameters": {"pull": {"type": "constant", "value": 99}}}]
    env = make("Pendulum-v1", parameters, lambda: stage[0], curriculum=later, every="never")
    assert draws(env, lambda e: e.g, 1) == draws(env, lambda e: e.g, 1) < 2
    stage[0] = 1
    env.reset()
    assert (env.unwrapped.g, env.unwrapped.m) == (99, 7)


@pytest.mark.parametrize(
    ("env_id", "name", "sampler", "message"),
    [
        ("CartPole-v1", "lenght", UNIFORM, "has no 'lenght'. Did you mean length"),
        ("CartPole-v1", "total_mass", UNIFORM, "follows from masspole"),
        ("CartPole-v1", "kinematics_integrator", UNIFORM, "is a str, not a number"),
        ("CartPole-v1", "length", {**UNIFORM, "low": 9}, "from 9 down to 1.5"),
        ("CartPole-v1", "length", {"type": "ranges", "ranges": [[1]]}, "must be pairs"),
        ("CartPole-v1", "length", {"low": 1, "high": 2}, "type is missing"),
        ("CartPole-v1", "length", None, "type is missing"),
        ("Hopper-v5", "model.body.tors.mass", UNIFORM, "Valid names.*torso"),
        ("Hopper-v5", "model.opt.gravity.3", UNIFORM, "model.opt.gravity has no '3'"),
        ("Hopper-v5", "dt", UNIFORM, "read-only"),
    ],
)
def test_a_parameter_that_cannot_work_is_refused(env_id, name, sampler, message):
    with pytest.raises(ConfigError, match=message):
        make(env_id, {name: sampler})


def test_a_stage_still_scales_and_a_count_stays_whole():
    later = [{"at_progress": 0, "parameters": {"frame_skip": {**UNIFORM, "low": 1.25}}}]
    first = {"frame_skip": {**UNIFORM, "scale": True, "integer": True}}
    env = make("Hopper-v5", first, lambda: 1, curriculum=later)
    assert set(draws(env, lambda e: e.frame_skip, 50)) == {5, 6}
    env.step(env.action_space.sample())


def test_a_draw_outlasts_a_reset_that_builds_its_owner_anew():
    env = make("tests.toy_envs:Film-v0", {"props.lamp": {"type": "uniform", "low": 2, "high": 3}})
    drawn = draws(env, lambda e: e.props["lamp"], 5)
    assert len(set(drawn)) == 5 and drawn.min() >= 2


def test_a_reset_with_a_seed_draws_even_if_no_draw_is_due():
    env = make("Pendulum-v1", {"g": UNIFORM}, every="never")
    drawn = []
    for seed in (0, 1, 0):
        env.reset(seed=seed)
        drawn.append(env.unwrapped.g)
    assert drawn[0] == drawn[2] != drawn[1]


def test_draws_are_independent_of_the_environments_own_randomness():
    env = make("Pendulum-v1", {"g": {"type": "uniform", "low": -np.pi, "high": np.pi}})
    env.reset(seed=0)
    starting_angle = env.unwrapped.state[0]  # Pendulum's first draw, from the same range.
    assert env.unwrapped.g != pytest.approx(starting_angle)


@pytest.mark.parametrize(("value", "kind"), [(3, int), (2.5, float)])
def test_an_integer_attribute_stays_one_while_its_draw_is_whole(value, kind):
    env = make("tests.toy_envs:Film-v0", {"length": {"type": "constant", "value": value}})
    env.reset(seed=0)
    assert env.unwrapped.length == value
    assert type(env.unwrapped.length) is kind


def test_a_carts_mass_changes_the_total_mass():
    env = make("CartPole-v1", {"masscart": {"type": "constant", "value": 5}})
    env.reset(seed=0)
    assert env.unwrapped.total_mass == pytest.approx(5.1)
