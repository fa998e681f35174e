"""What each algorithm declares: its config keys, the spaces it takes and its needs of replay.

Every role reads these declarations, so none of them imports TensorFlow. A module in this folder
is found by itself, and no other file names it. How it trains is in `learner/algorithms`.
"""
