import pytest

from replay_server.store import block_priorities
from replay_server.store.block_priorities import BlockPriorities
from replay_server.store.interface import RowRange

NEW_ROWS = RowRange(source=9, first=0, last=9)


def holding(folder, rows_by_key):
    priorities = BlockPriorities(folder)
    for key, rows in rows_by_key.items():
        priorities.add(key, rows, priorities.initial(rows))
    return priorities


def test_a_new_block_gets_the_highest_priority_that_there_has_been():
    priorities = holding(None, {1: RowRange(1, 0, 9)})
    assert priorities.initial(NEW_ROWS) == 1.0
    priorities.update({1: 7.0})
    priorities.update({1: 2.0})
    assert priorities.initial(NEW_ROWS) == 7.0


def test_an_update_leaves_out_unknown_blocks_and_never_gives_a_priority_of_zero():
    priorities = holding(None, {1: RowRange(1, 0, 9), 2: RowRange(1, 10, 19)})
    priorities.remove([2])
    assert priorities.update({1: 0.0, 2: 50.0, 3: 60.0}) == {1: 1e-6}
    assert priorities.initial(NEW_ROWS) == 1.0


@pytest.mark.parametrize(
    ("rows", "priority"),
    [
        (RowRange(1, 10, 19), 2.0),
        (RowRange(1, 14, 25), 2.0),
        (RowRange(1, 15, 25), 3.0),
        (RowRange(2, 10, 19), 8.0),
        (RowRange(1, 0, 9), 9.0),  # From here on, no saved block has the middle row.
        (RowRange(1, 30, 30), 9.0),
        (RowRange(3, 10, 19), 9.0),
    ],
)
def test_a_restored_block_gets_the_priority_saved_for_its_middle_row(tmp_path, rows, priority):
    rows_by_key = {1: RowRange(1, 20, 29), 2: RowRange(2, 10, 19), 3: RowRange(1, 10, 19)}
    priorities = holding(tmp_path, rows_by_key)
    priorities.update({1: 9.0})
    priorities.update({1: 3.0, 2: 8.0, 3: 2.0})
    priorities.save(final=True)
    assert BlockPriorities(tmp_path).initial(rows) == priority


def test_a_damaged_file_is_kept_and_every_block_starts_level(tmp_path, caplog):
    (tmp_path / block_priorities.FILE).write_text("{")
    assert BlockPriorities(tmp_path).initial(NEW_ROWS) == 1.0
    assert "Saved priorities are damaged" in caplog.text
    assert [path.read_text() for path in (tmp_path / "damaged").iterdir()] == ["{"]
