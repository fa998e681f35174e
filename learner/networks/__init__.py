"""The TensorFlow parts that the algorithms' networks are built from.

Start with `features.py`, which turns an observation into the vector that the networks of
`perceptrons.py` take. `onnx_policy.py` turns a policy into what the actors run.
"""
