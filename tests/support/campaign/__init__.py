"""The fault campaign: `python -m tests.support.campaign --subject=training --faults=100 --seed=0`.

It injects faults at seeded random moments, inside network and mount namespaces of its own, and then
accounts for every step. `training` does that to `sluice train`, and `scripts` to users' own scripts
around a standalone server. `--storage=disk` has either keep its replay on disk.
"""

from .namespaces import UNSHARE

__all__ = ["UNSHARE"]
