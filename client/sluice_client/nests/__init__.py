"""Takes users' nests apart into NumPy arrays, and names the field of any value that cannot be one.

A nest is an array or a number, or a dict, list or tuple of nests. `structure` finds its leaves,
with `quick_walk` for speed, and `arrays` converts each. `wire/nest.py` puts one together again.
`packing` turns a whole nest into bytes and back, with the help of `bfloat16`.
"""
