"""Running gradient updates, on one device or on many.

`devices` chooses where to train, with the help of `gpus` and `cluster`, and `updater` runs an
algorithm's updates there. If `TF_CONFIG` names several learners, the first is the `chief` and the
others are its `followers`. They exchange arrays through `peers`.
"""
