"""Versions, slots, uploads and files of named weights, with no server."""

import pytest

from replay_server.weights import files, uploads
from replay_server.weights.folder import WeightsFolder
from replay_server.weights.slot_plan import SMALL_BYTES, SlotPlan
from replay_server.weights.versions import KEPT_RECEIPTS, MOST_NAMES, History, Receipt, Versions
from sluice_client.errors import DataError, SluiceError
from sluice_client.wire.weights import Piece, Publish


def publish(publisher=1, sequence=1, *, name="policy", least_version=1, offset=0):
    return Publish(5, publisher, offset, name, sequence, least_version)


def save(versions, request):
    history = versions.after(request)
    versions.record(request.name, history)
    return history


def test_versions_rise_by_one_or_to_the_least_that_is_asked_for():
    versions = Versions()
    least_versions = [1, 1, 10, 3]
    saved = [save(versions, publish(least_version=least)).version for least in least_versions]
    assert saved == [1, 2, 10, 11]
    versions.continue_after("policy", 4)
    assert save(versions, publish()).version == 12
    versions.continue_after("policy", 20)
    assert save(versions, publish()).version == 21
    assert save(versions, publish(name="other")).version == 1


def test_a_nest_that_is_sent_again_or_overtaken_gets_no_new_version():
    versions = Versions()
    save(versions, publish(sequence=2))
    for sequence in range(1, 100):
        save(versions, publish(publisher=2, sequence=sequence))
    found = [versions.earlier_version(publish(sequence=sequence)) for sequence in (1, 2, 3)]
    assert found == [1, 1, None]


def test_receipts_and_names_are_bounded():
    versions = Versions()
    for number in range(MOST_NAMES):
        versions.continue_after(f"name-{number}", 1)
    with pytest.raises(SluiceError, match="4,096 names"):
        versions.after(publish())
    histories = [save(versions, publish(publisher, name="name-0")) for publisher in range(50)]
    assert len(histories[-1].receipts) == KEPT_RECEIPTS
    assert histories[-1].receipts[-1] == Receipt(publisher=49, sequence=1, version=51)


def test_slots_are_taken_from_the_names_that_were_used_longest_ago():
    plan = SlotPlan(slot_count=3, most_bytes=100)
    assert [plan.assign(name, 20) for name in "abc"] == [0, 1, 2]
    plan.touch("a")
    assert plan.to_evict("d", 1) == ["b"]
    assert plan.to_evict("d", 61) == ["b", "c"]
    assert plan.to_evict("a", 40) == []
    assert plan.to_evict("a", 41) == ["a"]
    assert plan.to_evict("a", 100) == ["a", "b", "c"]
    assert plan.release("b").slot == 1 and plan.assign("d", 1) == 1 and plan.slot_of("b") is None


def test_large_weights_leave_before_their_next_version_comes_even_if_both_would_fit():
    plan = SlotPlan(slot_count=3, most_bytes=100 * SMALL_BYTES)
    plan.assign("other", 1)
    plan.assign("large", SMALL_BYTES + 1)
    assert plan.to_evict("large", 1) == ["large"]


@pytest.fixture
def under_way(tmp_path):
    under_way = uploads.Uploads(WeightsFolder(tmp_path).new_file, most_bytes=10)
    yield under_way
    under_way.drop_all()


def test_an_upload_with_a_gap_is_dropped(under_way, tmp_path):
    under_way.add(Piece(5, 1, offset=0), b"ab", now=0)
    under_way.add(publish(offset=3), b"d", now=0)
    assert under_way.finish(publish()) is None and not list(tmp_path.iterdir())


def test_a_publishers_new_upload_replaces_its_last_and_ignores_late_pieces(under_way, tmp_path):
    under_way.add(Piece(4, 1, offset=0), b"ab", now=0)
    under_way.add(Piece(5, 1, offset=0), b"AB", now=0)
    under_way.add(Piece(4, 1, offset=2), b"c", now=0)
    under_way.add(publish(offset=2), b"C", now=0)
    under_way.finish(publish()).finish(History(1), sync=False)
    [path] = tmp_path.iterdir()
    assert list(files.read_pieces(path)) == [b"ABC"]


def test_dead_publishers_hold_few_files_for_a_while_and_stop_no_small_nest(under_way, tmp_path):
    for publisher in range(100, 200):
        under_way.add(Piece(5, publisher, offset=0), b"a", now=0)
    under_way.drop_silent(now=uploads.SILENCE_SECONDS - 1)
    assert len(list(tmp_path.iterdir())) == uploads.MOST_UPLOADS

    under_way.add(publish(), b"whole", now=1)
    under_way.finish(publish()).discard()

    under_way.drop_silent(now=uploads.SILENCE_SECONDS)
    assert not list(tmp_path.iterdir())


def test_any_changed_or_missing_byte_of_a_file_is_found(tmp_path):
    path = tmp_path / "policy.weights"
    history = History(7, (Receipt(0, 2, 6), Receipt(3, 4, 7)))
    file = files.NewFile(path)
    file.append(b"packed")
    file.finish(history, sync=False)
    assert files.read_head(path).history == history
    content = path.read_bytes()
    for position in range(len(content)):
        flipped = bytearray(content)
        flipped[position] ^= 0x10
        for damaged in (flipped, content[:position]):
            path.write_bytes(damaged)
            with pytest.raises(DataError):
                list(files.read_pieces(path))
