"""Episodes of numbered rows, cut into blocks at any places, for tests that have no server."""

import dataclasses

import numpy as np
from hypothesis import strategies as st

from sluice_client.nests import structure
from sluice_client.reading.episode_bounds import EpisodeLimit
from sluice_client.reading.row_recipe import RowRecipe
from sluice_client.reading.sample_pool import AGE, KEY
from sluice_client.wire.blocks import CONTEXT, INDEX, KIND, PADDING, BlockFormat
from sluice_client.wire.layout import Field, Layout, RowKind
from tests.support.wire_examples import cut, end_to_end


@dataclasses.dataclass
class Stream:
    """One environment's rows, which are numbered from 1 so that padding can be told from them.

    Attributes:
        lengths: The rows of each finished episode.
        running_rows: Those of the episode that has not ended.
        block_length: The most rows that a block owns.
        spare_context: How many more context rows a block has than the reader needs.
        seed: Decides how many rows each block owns, and the order of the blocks.
        first_index: If above 0, the rows before the first are gone, as they are after a `clear`.
    """

    lengths: list[int]
    running_rows: int = 0
    block_length: int = 4
    spare_context: int = 0
    seed: int = 0
    first_index: int = 0

    @property
    def finished(self):
        """The numbers in each finished episode."""
        ends = np.cumsum(self.lengths).tolist()
        pairs = zip(ends, self.lengths, strict=True)
        return [list(range(end - length + 1, end + 1)) for end, length in pairs]

    @property
    def numbers(self):
        return list(range(1, sum(self.lengths) + self.running_rows + 1))

    @property
    def running(self):
        return self.numbers[sum(self.lengths) :]

    def read(self, make_rows=lambda numbers: numbers, *, limit=None, repeats=1, **arguments):
        """Returns a batch with each sequence of a `Reader` with these arguments `repeats` times.

        `make_rows` turns the numbers into rows, and `limit` is the buffer's `max_episode_steps`.
        """
        defaults = {"sequence_length": None, "stride": 1, "episodes": "within"}
        recipe = RowRecipe(**defaults | arguments)
        context = max(recipe.sequence_length, (limit or 0) + 1) + self.spare_context
        block_format, rows = self._blocks(make_rows(np.array(self.numbers)), context)
        limit = limit and EpisodeLimit(limit, "max_episode_steps")
        extractor = recipe.extractor(block_format, limit, np.random.default_rng(self.seed))
        starts = extractor.starts(rows)
        assert len(set(starts.tolist())) == len(starts)
        starts = starts[np.argsort(rows[INDEX][starts])].repeat(repeats)

        before = {name: column.copy() for name, column in rows.items()}
        columns = extractor.gather(rows, starts)
        for name, column in rows.items():
            assert (column == before[name]).all()
            column[...] = 0  # A pool may use this memory again.
        columns |= {KEY: starts, AGE: starts}
        return recipe.assembler(block_format).assemble(columns)

    def _blocks(self, nest, context):
        node, leaves = structure.flatten(nest)
        fields = [Field(path, leaf.dtype.name, leaf.shape[1:]) for path, leaf in leaves.items()]
        layout = Layout.of_nest(node, fields)
        is_last = np.isin(self.numbers, np.cumsum(self.lengths))
        names = [field.name for field in layout.fields]
        columns = dict(zip(names, [*leaves.values(), is_last], strict=True))
        columns[KIND] = [RowKind.STEP] * len(is_last)

        rng = np.random.default_rng(self.seed)
        own_rows = []
        while left := len(is_last) - sum(own_rows):
            own_rows.append(min(left, int(rng.integers(self.block_length)) + 1))
        block_format = BlockFormat(layout, context, self.block_length)
        blocks = cut(block_format, columns, own_rows=own_rows)
        rows = end_to_end([blocks[place] for place in rng.permutation(len(blocks))])
        rows[INDEX][rows[INDEX] != PADDING] += self.first_index
        if self.seed % 2:  # Only a table that is read once is decoded with this column.
            del rows[CONTEXT]
        return block_format, rows


STREAMS = st.builds(
    Stream,
    lengths=st.lists(st.integers(1, 9), min_size=1, max_size=6),
    running_rows=st.integers(0, 6),
    block_length=st.integers(1, 24),
    spare_context=st.integers(0, 2),
    seed=st.integers(0, 99),
)


def plain_sequences(numbers, length, *, burn_in=0, stride=1, is_episode=True, has_ended=True):
    """The sequences of one episode, or of a whole environment, with 0 as padding."""
    places = range(len(numbers) - length + 1)
    if has_ended and not places:
        places = range(1)
    padded = [0] * burn_in + numbers + [0] * length
    return [
        padded[place : place + burn_in + length]
        for place in places
        if (numbers[place] - 1) % stride == 0
        or (is_episode and place == 0)
        or (has_ended and place == places[-1])
    ]
