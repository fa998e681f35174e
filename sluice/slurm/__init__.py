"""Running a training run as a Slurm job."""
