"""Maps Gymnasium's observation and action spaces to the arrays that replay stores.

Start with `leaves.py`, which arranges an observation's arrays for the networks. `actions.py`
converts actions, and `images.py` chooses an encoder for each image. The client's Gymnasium adapter
has the part that users' own environments need too: taking a space apart into arrays.
"""
