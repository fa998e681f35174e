import errno

import pytest

from sluice_client.errors import ConfigError, DataError, SluiceError
from sluice_core.runs import locks, storage


@pytest.fixture
def committed(tmp_path):
    staged = tmp_path / f"{storage.STAGING_PREFIX}folder"
    staged.mkdir()
    (staged / "weights").write_bytes(b"123")
    storage.commit_folder(staged, tmp_path / "folder", 1, {"steps": 7})
    return tmp_path / "folder"


def test_a_record_reads_back_and_leaves_no_staged_file(tmp_path):
    storage.write_record(tmp_path / "a.json", 3, {"starts": 2})
    assert storage.read_record(tmp_path / "a.json", 3) == {"version": 3, "starts": 2}
    assert [path.name for path in tmp_path.iterdir()] == ["a.json"]


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text.replace('"starts": 2', '"starts": 3'),
        lambda text: text[:-1],
        lambda _: "[]",
    ],
    ids=["edited", "truncated", "not an object"],
)
def test_a_damaged_record_is_refused(tmp_path, damage):
    path = tmp_path / "a.json"
    storage.write_record(path, 1, {"starts": 2})
    path.write_text(damage(path.read_text()))
    with pytest.raises(DataError, match="does not match its checksum"):
        storage.read_record(path, 1)


def test_a_record_of_a_later_format_is_not_taken_for_damage(tmp_path):
    storage.write_record(tmp_path / "a.json", 2, {})
    with pytest.raises(ConfigError, match="has format 2, and this release reads 1"):
        storage.read_record(tmp_path / "a.json", 1)


def test_a_committed_folder_verifies_until_a_file_changes_or_goes(committed):
    assert storage.verify_folder(committed, 1)["steps"] == 7
    (committed / "weights").write_bytes(b"124")
    with pytest.raises(DataError, match="weights does not match"):
        storage.verify_folder(committed, 1)
    (committed / "weights").unlink()
    with pytest.raises(DataError, match="weights cannot be read"):
        storage.verify_folder(committed, 1)


def test_clearing_removes_only_what_was_staged(tmp_path, committed):
    (tmp_path / f"{storage.STAGING_PREFIX}file").touch()
    (tmp_path / f"{storage.STAGING_PREFIX}folder/inner").mkdir(parents=True)
    storage.clear_staging(tmp_path)
    assert list(tmp_path.iterdir()) == [committed]


def test_a_file_set_aside_does_not_replace_an_earlier_one(tmp_path):
    kept = []
    for content in ("first", "second"):
        (tmp_path / "a").write_text(content)
        kept.append(storage.set_aside(tmp_path / "a"))
    assert [path.read_text() for path in kept] == ["first", "second"]


@pytest.mark.parametrize(
    ("code", "fix"),
    [(errno.ENOSPC, "Free some space"), (errno.EDQUOT, "Free some space"), (errno.EIO, "Fix that")],
)
def test_a_failed_write_says_what_to_do(code, fix):
    with (
        pytest.raises(SluiceError, match=f"Cannot write a.json: .*{fix}"),
        storage.saving("a.json"),
    ):
        raise OSError(code, "failed")


def test_a_lock_has_one_holder_at_a_time(tmp_path):
    path = tmp_path / "run/learner.lock"
    locks.check_unlocked(path, "learner")
    assert not path.parent.exists()
    with locks.locked(path, "learner"), pytest.raises(ConfigError, match="another learner"):
        locks.check_unlocked(path, "learner")
    locks.check_unlocked(path, "learner")
