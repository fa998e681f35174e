"""Made-up logs of a run, for the tests of `sluice plot`."""

import json


def write_log(run_dir, points, name="metrics.jsonl"):
    """Each point is a start, a step and a return."""
    run_dir.mkdir(parents=True, exist_ok=True)
    lines = (
        {"version": 1, "start": start, "env_steps": steps, "mean_return": value}
        | {"steps_per_second": 10.0, "std_return": 0.5}
        for start, steps, value in points
    )
    (run_dir / name).write_text("".join(json.dumps(line) + "\n" for line in lines))
    return run_dir / name
