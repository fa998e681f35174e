"""Works out the priorities of all the blocks in an archive at once, so that a start is quick.

A block is a few context rows, which repeat the end of the block before, and then the rows that it
owns. A row is one time step of one environment, and a source is one such environment.
"""

import numpy as np

from sluice_client.wire.blocks import BlockFormat

from .saved import SavedPriorities


def initial_priorities(
    entries: np.ndarray, given: np.ndarray, block_format: BlockFormat, saved: SavedPriorities
) -> tuple[np.ndarray, float]:
    """Gives each row its saved priority, or else its writer's, or else the highest before it.

    Args:
        entries: An array of `archive_files.ENTRY`, in the order in which the buffer got them.
        given: The priorities that their writers gave, block after block, with NaN for none.
        block_format: The format of the blocks.
        saved: The priorities from before the start.

    Returns:
        The priorities as [blocks, rows], with any value for padding, and the highest so far.
    """
    context = block_format.context
    columns = np.arange(block_format.rows)
    ends = context + entries["last"] - entries["first"] + 1
    is_real = (columns >= context - entries["context_rows"][:, None]) & (columns < ends[:, None])
    values = np.full(is_real.shape, np.nan, np.float32)
    values[is_real & (entries["priority_count"] > 0)[:, None]] = given
    highest_of_block = np.fmax.reduce(values, axis=1, initial=saved.highest)
    highest_so_far = np.maximum.accumulate(highest_of_block)
    np.copyto(values, highest_so_far[:, None], where=np.isnan(values))

    runs = (entries["source"], entries["first"], entries["last"])
    owned = SavedPriorities.of(runs, values[is_real & (columns >= context)], saved.highest)
    order = np.argsort(entries["source"], kind="stable")
    sources, starts = np.unique(entries["source"][order], return_index=True)
    for source, blocks in zip(sources.tolist(), np.split(order, starts)[1:], strict=True):
        indices = entries["first"][blocks, None] - context + columns
        # A context row must have the same priority as in the block that owns it.
        own_values = owned.look_up(source, indices, default=values[blocks])
        values[blocks] = saved.look_up(source, indices, default=own_values)
    return values, float(highest_so_far.max(initial=saved.highest))
