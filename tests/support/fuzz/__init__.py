"""Feeds arbitrary bytes to the parsers of Sluice's formats, and checks what they make of them.

Each of `message.py`, `journal.py` and `index.py` is a *target* with two functions. `seeds()`
returns inputs that Sluice's own encoders made. `check(data, folder)` turns any bytes into a message
or a file, repairs its lengths and checksums so that it reaches the parser, and raises unless the
result is sound or properly refused. It may overwrite what is in `folder`.

`__main__.py` runs a target under Atheris, and the unit tests run the same targets under Hypothesis.
"""
