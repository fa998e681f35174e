"""Turns fetched blocks into NumPy columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sluice_client.wire.blocks import BlockFormat
from sluice_client.wire.chunks import ColumnReader

Columns = dict[str, np.ndarray]


def column_reader(blocks: BlockFormat, capacity: int, without: Sequence[str] = ()) -> ColumnReader:
    wanted = ((place, f) for place, f in enumerate(blocks.fields) if f.name not in without)
    return ColumnReader(
        {place: (f.dtype, (blocks.rows, *f.shape)) for place, f in wanted}, capacity
    )


def named_columns(blocks: BlockFormat, reader: ColumnReader) -> Columns:
    fields = blocks.fields
    return {fields[place].name: column for place, column in reader.columns().items()}


def decode(blocks: BlockFormat, fetched: Sequence[Any]) -> Columns:
    """Blocks laid end to end."""
    reader = column_reader(blocks, len(fetched))
    for chunk in fetched:
        reader.add(chunk)
    return named_columns(blocks, reader)
