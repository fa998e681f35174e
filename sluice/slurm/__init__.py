"""Running a training run as a Slurm job.

On the login node, `resources.py` decides what to ask for, `script.py` writes the batch script and
`submit.py` hands it to sbatch. A job on one node is then `sluice train`. A job that is spread over
nodes runs `job.py` as its batch step, and that runs `task.py` once for each process of each role.
Either kind ends in `preemption.py`. Slurm's own rules are in `options.py`, `part_order.py` and
`variables.py`.
"""
