"""A real run on an id with only a vector entry point, and the numbers from its `info`."""

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.support.processes import config_flag, finished, metrics, report, tiny

ENV = {
    "id": "tests.support.vector_envs:OnlyVector-v0",
    "vector": True,
    "kwargs": {"mode": "Disabled", "length": 3},
    "info_metrics": {"cost": "sum", "arm/height": "min", "broken": "mean", "absent": "last"},
}
EXPECTED = {
    "success_rate": 0.25,
    "info/cost": 6,
    "info/arm/height": 7,
    "info/broken": None,
    "info/absent": None,
}


def test_a_vector_is_learnt_and_exported_and_its_info_reaches_every_report(tmp_path, run_dir):
    # The curve then has four episodes of each environment, and a rollout ends within a call.
    config = tiny(
        "ppo",
        env=ENV,
        agent__learning_rate=0.02,
        actors__envs_per_actor=5,
        learner__max_steps=960,
        learner__eval_interval=10_000,
        learner__eval_episodes=4,
    )
    run = finished("train", config_flag(tmp_path, config), f"--run_dir={run_dir}").succeeds()
    policy = tmp_path / "policy.onnx"
    finished("export", f"--run_dir={run_dir}", f"--output={policy}").succeeds()
    evaluated = report("eval", f"--policy={policy}", "--episodes=4")

    first, *_, last = metrics(run_dir)
    last_evaluation = metrics(run_dir, "evaluations.jsonl")[-1]
    assert first["mean_return"] < 4 < 5 < last["mean_return"]  # Chance gives 3, and the best 6.
    assert evaluated["mean_return"] == last_evaluation["mean_return"]
    assert last["env_steps"] == 960
    assert 0 < last["dropped_steps"] < 5 * 10  # Fewer than one call's steps in each rollout.
    for values in (last, last_evaluation, evaluated):
        assert {name: values[name] for name in EXPECTED} == EXPECTED
    events = EventAccumulator(str(run_dir / "tensorboard")).Reload()
    for prefix in ("", "evaluation_"):
        assert events.Scalars(f"{prefix}success_rate")[-1].value == 0.25
        assert events.Scalars(f"{prefix}info/cost")[-1].value == 6
    assert "as 'broken' in `info`" in run.output
    assert "had no 'absent'" in run.output
    assert "has a value for info/absent" in run.output
