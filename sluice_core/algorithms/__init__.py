"""What each algorithm declares: its config keys, the spaces it takes and its needs of replay.

The server and the actors read these declarations too, so none of them imports TensorFlow. To add an
algorithm, put its declaration in a module here, and its trainer in a module of the same name in
`learner/algorithms`. Both are found by themselves, so no other file has to change.
`tests/support/toy_algorithm` is a small example.
"""
