"""Maps Gymnasium's observation and action spaces to the arrays that replay stores.

Start with `leaves.py`, which takes an observation apart into arrays. `actions.py` converts actions,
and `images.py` chooses an encoder for each image.
"""
