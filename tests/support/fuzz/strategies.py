"""Has Hypothesis make the inputs of the targets, for quick tests that need no fuzzer."""

import random

from hypothesis import strategies as st

from .mutations import with_extreme_value

_OPTION_BYTES = 2  # Every target's input starts with at least so many, which are kept.


@st.composite
def mutated(draw, seeds):
    """One of these inputs with a few values made extreme, or some bytes replaced, added or cut."""
    seed = draw(st.sampled_from(seeds))
    data = seed[_OPTION_BYTES:]
    # Hypothesis favours small numbers, which would leave the end of the input alone.
    rng = random.Random(draw(st.integers(0, 1 << 32)))
    for _ in range(draw(st.integers(1, 3))):
        if draw(st.booleans()):
            data = with_extreme_value(data, rng)
        else:
            start = rng.randrange(len(data) + 1)
            new = draw(st.binary(max_size=8))
            removed = draw(st.sampled_from([len(new), len(new), 0, 1, len(data)]))
            data = data[:start] + new + data[start + removed :]
    return seed[:_OPTION_BYTES] + data
