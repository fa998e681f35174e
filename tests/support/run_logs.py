"""Made-up logs of a run, for the tests of `sluice plot`."""

import json

from sluice_core.config import loader


def write_log(run_dir, points, name="metrics.jsonl"):
    """Each point is a start, a step and a return."""
    lines = (
        {"version": 1, "start": start, "env_steps": steps, "mean_return": value}
        | {"steps_per_second": 10.0, "std_return": 0.5}
        for start, steps, value in points
    )
    return write_lines(run_dir, lines, name)


def write_lines(run_dir, lines, name="metrics.jsonl"):
    """Writes each dict as a line of a log, and returns its path."""
    run_dir.mkdir(parents=True, exist_ok=True)
    (run_dir / name).write_text("".join(json.dumps(line) + "\n" for line in lines))
    return run_dir / name


def write_run(run_dir, seed, preset="ppo_cartpole", points=((0, 100, 1), (0, 200, 2)), **changes):
    """Writes metrics and a saved config, which `section__key=value` changes."""
    overrides = [loader.Override(key.replace("__", "."), value) for key, value in changes.items()]
    config = loader.load(preset, [loader.Override("seed", seed), *overrides])
    write_log(run_dir, points)
    (run_dir / "resolved_config.yaml").write_text(loader.to_yaml(config))
