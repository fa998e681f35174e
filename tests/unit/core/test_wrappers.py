import numpy as np
import pytest
from gymnasium import spaces

from sluice_client.errors import ConfigError, DataError
from sluice_core.config import loader
from sluice_core.envs import environments, image_transforms
from sluice_core.envs import task as tasks
from tests.support.processes import tiny

FILM = {"id": "tests.toy_envs:Film-v0"}
SIZE = {"width": 24, "height": 20}


def task_with(env, **changes):
    return tasks.make_task(loader.load(tiny("ppo", env=env, **changes)))


@pytest.mark.parametrize(
    ("preset", "stored", "seen"),
    [("sac_pixels", (108, 144), (3, 108, 144)), ("ppo_breakout", (84, 84), (4, 84, 84))],
)
def test_a_pixel_preset_stores_one_frame_of_bytes_and_shows_the_policy_a_stack(
    preset, stored, seen
):
    task = tasks.make_task(loader.load(preset))
    assert (task.layout.fields[-1].shape, task.layout.fields[-1].dtype) == (stored, "uint8")
    with environments.make(task.env) as env:
        frames = env.reset(seed=0)[0]
    assert frames.shape == seen and frames.std() > 1


def test_rendering_resizing_and_grayscale_reach_the_images_of_a_dict():
    env = {"id": "Pendulum-v1", "pixels": "add", "resize": SIZE, "grayscale": True}
    task = task_with(env)
    shapes = {leaf.field.name: leaf.field.shape for leaf in task.observations}
    assert shapes == {"observation/pixels": (20, 24), "observation/state": (3,)}
    with environments.make(task.env) as made:
        assert made.observation_space.contains(made.reset(seed=0)[0])


def test_repeats_sum_rewards_and_stacks_survive_an_environment_that_reuses_its_buffer():
    with environments.make(task_with({**FILM, "action_repeat": 2, "frame_stack": 3}).env) as env:
        env.reset()
        steps = [env.step(np.zeros(1)) for _ in range(3)]
    assert [s[0][:, 0, 0].tolist() for s in steps] == [[0, 0, 2], [0, 2, 4], [2, 4, 5]]
    assert [s[1] for s in steps] == [2, 2, 1]


@pytest.mark.parametrize(
    ("env", "encoder", "message"),
    [
        ({**FILM, "resize": SIZE}, "nature_cnn", "at least 36x36, but observation is 24x20"),
        (FILM, "simple", "at least 20x20"),
        (FILM, "resnet", "at least 15x15"),
        ({"id": "CartPole-v1"}, "simple", "observes no image"),
        ({"id": "CartPole-v1", "grayscale": True}, "auto", "Set env.pixels"),
        ({"id": "tests.toy_envs:Counting-v0", "pixels": "only"}, "auto", "cannot render"),
        ({**FILM, "wrappers": [{"name": "ClipActon"}]}, "auto", "Did you mean ClipAction"),
        ({**FILM, "wrappers": [{"name": "ClipAction", "kwargs": {"x": 1}}]}, "auto", "its kwargs"),
        ({**FILM, "wrappers": [{"name": "NormalizeReward"}]}, "auto", "agent.normalize_rewards"),
        ({**FILM, "wrappers": [{"name": "AtariPreprocessing"}]}, "auto", "or the environment"),
        ({**FILM, "resize": [84, 84]}, "auto", "width: …, height: …"),
        ({**FILM, "wrappers": [{"name": "FrameStackObservation"}]}, "auto", "env.frame_stack"),
    ],
)
def test_images_that_cannot_work_are_refused(env, encoder, message):
    with pytest.raises(ConfigError, match=message):
        task_with(env, agent__encoder=encoder)


def test_rgba_becomes_gray_and_the_older_atari_ids_are_found():
    kwargs = {"observation": "rgba", "action": "scalar"}
    env = {"id": "tests.toy_envs:AnySpaces-v0", "kwargs": kwargs, "grayscale": True}
    with environments.make(task_with({**env, "pixels": "none"}).env) as made:
        assert made.reset(seed=0)[0].shape == (5, 6)
    assert task_with({"id": "PongNoFrameskip-v4"}).observation_space.shape == (210, 160, 3)


def test_a_stack_converts_dtypes_and_names_a_wrong_shape():
    kwargs = {"fault": "wrong_shape", "fault_at": 1}
    task = task_with({"id": "tests.toy_envs:Counting-v0", "kwargs": kwargs, "frame_stack": 2})
    with environments.make(task.env) as env:
        assert env.reset(seed=0)[0].dtype == np.float32
        with pytest.raises(
            DataError, match=r"observation has shape \(3,\), but its space has \(4,\)"
        ):
            env.step(np.zeros(2, np.float32))


def test_an_image_in_a_tuple_is_resized_and_keeps_its_single_channel():
    space = spaces.Tuple([spaces.Discrete(3), spaces.Box(0, 255, (8, 8, 1), np.uint8)])
    config = loader.load({"env": {**FILM, "resize": SIZE}}).env
    transform = image_transforms.for_space(space, config)
    observation = transform.apply((2, np.full((8, 8, 1), 7, np.uint8)))
    assert isinstance(observation, tuple)
    assert observation[0] == 2
    assert observation[1].shape == transform.space[1].shape == (20, 24, 1)


def test_a_list_in_a_wrappers_kwargs_serves_as_a_shape():
    reshape = {"name": "ReshapeObservation", "kwargs": {"shape": [2, 8]}}
    assert task_with({**FILM, "wrappers": [reshape]}).observation_space.shape == (2, 8)
