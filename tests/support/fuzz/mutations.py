"""Mutations that keep an input well-formed, and make one of its values extreme.

Mutations of bytes nearly always break JSON, and seldom reach the ends of a number's range.
"""

import re

_EDGES = [0, 1, 2, 33, 1 << 16, 1 << 20, 1 << 28, 1 << 31, 1 << 32, 1 << 47, 1 << 62]
INTEGERS = sorted({-1, -(1 << 63), (1 << 63) - 1, *_EDGES, *(edge - 1 for edge in _EDGES)})
JSON_VALUES = [
    *(b"%d" % number for number in [*INTEGERS, 1 << 64, 10**400]),
    *(b"null", b"true", b"1.5", b"1e999", b"NaN", b'""', b'"\\ud800"', b'"\\u0000"', b"{}"),
    *(b"[]", b"[[]]", b"[0]", b"[0,%d]" % (1 << 61), b"[1%s]" % (b",1" * 70)),
    b'"%s-0.segment"' % (b"9" * 300),
    b"[" * 1500 + b"]" * 1500,
]

_JSON_VALUE = re.compile(rb'(?<=[:,\[])(-?\d[\d.]*|null|true|false|"[ !#-~]*"(?!:)|\[[\d,]*\])')


def with_extreme_value(data, rng):
    """Replaces one value in some JSON, or else eight bytes. `rng` is a `random.Random`."""
    values = list(_JSON_VALUE.finditer(data))
    if values and rng.random() < 0.6:
        start, end = rng.choice(values).span()
        return data[:start] + rng.choice(JSON_VALUES) + data[end:]
    start = rng.randrange(len(data) + 1)
    number = rng.choice(INTEGERS).to_bytes(8, "little", signed=True)
    return data[:start] + number + data[start + len(number) :]
