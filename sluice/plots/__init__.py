"""What `sluice plot` draws.

- `finding.py` finds the run folders under a parent folder;
- `records.py` parses their logs, and `curves.py` makes a run's curves of those, with
  `training_time.py` for an axis of time;
- `grouping.py` puts the seeds of one config together, and `labels.py` names the groups;
- `metrics.py` chooses what to draw, and `averaging.py` makes one curve of a group's;
- `panel.py` draws one metric, and `figure.py` makes the picture of them all.
"""
