"""Does one kind of work on a flashbax buffer in this process: `flashbax_buffer WORK STEPS`.

Each call is compiled whole, with its random numbers, and Python waits for its batch.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any

import flashbax
import jax

from . import buffer_work
from .buffer_work import BATCH_SIZE, SEQUENCE_LENGTH, STEP_SHAPES


def _uniform(steps: int) -> Callable[[], object]:
    buffer = flashbax.make_flat_buffer(steps, 1, BATCH_SIZE, add_sequences=True, add_batch_size=1)
    return _sampling(buffer, steps)


def _sequences(steps: int) -> Callable[[], object]:
    buffer = flashbax.make_trajectory_buffer(
        add_batch_size=1,
        sample_batch_size=buffer_work.SEQUENCE_BATCH_SIZE,
        sample_sequence_length=SEQUENCE_LENGTH,
        period=1,
        min_length_time_axis=SEQUENCE_LENGTH,
        max_length_time_axis=steps,
    )
    return _sampling(buffer, steps)


def _prioritized(steps: int) -> Callable[[], object]:
    buffer = flashbax.make_prioritised_flat_buffer(
        steps,
        1,
        BATCH_SIZE,
        add_sequences=True,
        add_batch_size=1,
        priority_exponent=buffer_work.PRIORITY_EXPONENT,
    )
    state = _filled(buffer, steps)
    key = jax.random.key(0)

    @functools.partial(jax.jit, donate_argnums=0)  # The state is then updated in place.
    def compiled(state: Any, key: jax.Array) -> tuple[Any, jax.Array, Any]:
        next_key, sample_key, priority_key = jax.random.split(key, 3)
        batch = buffer.sample(state, sample_key)
        priorities = jax.random.uniform(priority_key, (BATCH_SIZE,))
        return buffer.set_priorities(state, batch.indices, priorities), next_key, batch

    def sample_and_update() -> None:
        nonlocal state, key
        state, key, batch = compiled(state, key)
        jax.block_until_ready(batch)

    return sample_and_update


def _sampling(buffer: Any, steps: int) -> Callable[[], object]:
    state = _filled(buffer, steps)
    key = jax.random.key(0)

    @jax.jit
    def compiled(state: Any, key: jax.Array) -> tuple[jax.Array, Any]:
        next_key, sample_key = jax.random.split(key)
        return next_key, buffer.sample(state, sample_key)

    def sample() -> None:
        nonlocal key
        key, batch = compiled(state, key)
        jax.block_until_ready(batch)

    return sample


def _filled(buffer: Any, steps: int) -> Any:
    rows = buffer_work.random_rows(STEP_SHAPES, steps)
    empty = buffer.init({name: jax.numpy.asarray(column[0]) for name, column in rows.items()})
    return jax.jit(buffer.add)(empty, {name: column[None] for name, column in rows.items()})


_WORK = {"uniform": _uniform, "sequences": _sequences, "prioritized": _prioritized}

if __name__ == "__main__":
    buffer_work.answer_with_counts(_WORK[sys.argv[1]](int(sys.argv[2])))
