"""The numbers in `info` reach every report of a real run."""

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.support.processes import config_flag, finished, metrics, report, tiny

LISTED = {"cost": "sum", "arm/height": "min", "broken": "mean", "absent": "last"}
EXPECTED = {
    "success_rate": 0.25,
    "info/cost": 6,
    "info/arm/height": 7,
    "info/broken": None,
    "info/absent": None,
}


def test_numbers_from_info_reach_the_metrics_the_evaluations_and_tensorboard(tmp_path, run_dir):
    config = tiny(
        "ppo",
        env={"id": "tests.support.scored_envs:Scored-v0", "info_metrics": LISTED},
        actors__envs_per_actor=1,
        learner__max_steps=192,
        learner__eval_interval=1000,
        learner__eval_episodes=4,
    )
    run = finished("train", config_flag(tmp_path, config), f"--run_dir={run_dir}").succeeds()

    evaluated = report("eval", f"--run_dir={run_dir}", "--episodes=8")
    for values in (metrics(run_dir)[-1], metrics(run_dir, "evaluations.jsonl")[-1], evaluated):
        assert {name: values[name] for name in EXPECTED} == EXPECTED
    events = EventAccumulator(str(run_dir / "tensorboard")).Reload()
    for prefix in ("", "evaluation_"):
        assert events.Scalars(f"{prefix}success_rate")[-1].value == 0.25
        assert events.Scalars(f"{prefix}info/cost")[-1].value == 6
    assert "gave nan as 'broken'" in run.output
    assert "had no 'absent'" in run.output
    assert "has a value for info/absent" in run.output
