import os
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from pronounlab.files import store as stores
from pronounlab.files.store import IDLE_SECONDS, Store, find_limit, set_room
from pronounlab.files.vectors import count_bytes


def entries(first):
    """Three ids, with vectors at two layers that differ in shape and type."""
    ids = np.arange(first, first + 3, dtype="u8")
    return ids, [np.outer(ids, [1, 2]).astype("f4"), np.outer(ids, range(6)).reshape(3, 2, 3).astype("i2")]


FILE_BYTES = count_bytes(*entries(0))


def found(folder, ids):
    """What a new job reads, by id."""
    store = Store(folder, "model")
    store.refresh()
    vectors = {}
    for indices, by_layer in store.read(np.array(ids, "u8"), [0, 1]):
        for row, index in enumerate(indices):
            vectors[ids[index]] = [by_layer[layer][row].tolist() for layer in (0, 1)]
    return vectors


def age(folder, seconds):
    for path in folder.iterdir():
        then = path.stat().st_mtime - seconds
        os.utime(path, (then, then))


def test_no_damaged_byte_and_no_cut_gives_a_wrong_vector(tmp_path):
    Store(tmp_path, "model").write(*entries(1))
    (path,) = tmp_path.glob("*.vectors")
    whole = path.read_bytes()
    right = found(tmp_path, [3, 9, 1, 2])
    assert len(whole) == FILE_BYTES
    assert right.keys() == {1, 2, 3}
    assert right[3] == [[3, 6], [[0, 3, 6], [9, 12, 15]]]

    for place in range(len(whole)):
        flipped = whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]
        for damaged in (flipped, whole[:place], whole[:place].ljust(len(whole), b"\0")):
            path.write_bytes(damaged)
            for entry, vectors in found(tmp_path, [0, 1, 2, 3]).items():
                assert vectors == right[entry]


def test_the_file_that_was_used_longest_ago_makes_room_and_a_users_file_stays(tmp_path):
    (tmp_path / "notes.txt").write_text("mine" * FILE_BYTES)
    for first in (10, 20):
        Store(tmp_path, "model", 2 * FILE_BYTES).write(*entries(first))
        age(tmp_path, 100)
    assert found(tmp_path, [10])
    age(tmp_path, 2 * IDLE_SECONDS)
    Store(tmp_path, "other", 2 * FILE_BYTES).write(*entries(30))
    assert found(tmp_path, [10, 20]).keys() == {10}
    assert (tmp_path / "notes.txt").exists()


def test_a_job_that_needs_more_than_the_limit_keeps_its_first_files(tmp_path):
    store = Store(tmp_path, "model", 2.5 * FILE_BYTES)
    for first in (10, 20, 30):
        store.write(*entries(first))
    assert store.is_read_only
    assert found(tmp_path, [10, 20, 30]).keys() == {10, 20}
    assert not list(tmp_path.glob("*.partial"))


def test_jobs_that_follow_each_other_do_not_replace_each_others_files(tmp_path):
    for first in (10, 20, 30, 40):
        Store(tmp_path, "model", 2 * FILE_BYTES).write(*entries(first))
        age(tmp_path, 100)
    assert found(tmp_path, [10, 20, 30, 40]).keys() == {10, 20}


def test_the_room_that_a_run_leaves_shrinks_the_store_and_holds_for_its_jobs(tmp_path):
    for first in (10, 20):
        Store(tmp_path, "model").write(*entries(first))
        age(tmp_path, 100)
    set_room(tmp_path, FILE_BYTES)
    Store(tmp_path, "model").write(*entries(30))
    assert found(tmp_path, [10, 20, 30]).keys() == {20}


@pytest.mark.parametrize(
    ("free", "limit", "expected"), [(1e12, None, 100e9), (10e9, None, 5e9), (10e9, 8e9, 8e9), (10e9, 20e9, 9e9)]
)
def test_the_limit_leaves_room_on_the_disk(tmp_path, monkeypatch, free, limit, expected):
    Store(tmp_path, "model").write(*entries(0))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free - FILE_BYTES))
    assert find_limit(tmp_path, limit) == expected


def test_a_claim_holds_while_its_job_runs_and_not_once_it_is_killed(tmp_path, monkeypatch):
    ids = np.arange(4, dtype="u8")
    with Store(tmp_path, "model").claim(ids[:2]):
        (claim,) = tmp_path.glob("*.claim")
        left_behind = claim.read_bytes()
    assert not claim.exists()
    claim.write_bytes(left_behind)

    monkeypatch.setattr(stores, "PATIENCE", -1)
    waiting = Store(tmp_path, "model")
    for beat in range(3):
        os.utime(claim, (beat, beat))  # by a clock that is far off
        with waiting.claim(ids) as granted:
            assert granted.tolist() == [False, False, True, True]
    with waiting.claim(ids) as granted:
        assert granted.all()
