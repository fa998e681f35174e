"""Exports replay to Minari and NumPy datasets, and imports it from them.

Replay holds rows, each one time step of one environment. A dataset holds transitions, which are
called steps here (`steps.py`). The modules convert between the two in this order:

- Export: `journal` -> `episode_sorter` and `rows_to_steps` -> a format's `write`. A `Writer`'s
  rows are not made into steps: they go through `user_rows` instead.
- Import: `checking` opens a format's `Reader` with `columns` -> `steps_to_rows` -> `upload`. A
  `Writer`'s rows go from `numpy_format.RowReader` straight to `upload`.

Start with `exporting.py` or `importing.py`, each of which drives one direction.
"""
