"""Native vector environments: one object that steps many environments, for `env.vector`.

Start with `stepper.py`, which hides the differences between the autoreset modes. Actors use it
directly. Everything else sees one environment of it, through `single_view.py`.
"""
