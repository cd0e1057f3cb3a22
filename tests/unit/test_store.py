import json
import sqlite3
import stat
import time
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ujin.errors import StoreError
from ujin.store import (
    Claim,
    Database,
    Lease,
    Outbox,
    PendingEvents,
    SinkRef,
    SiteStore,
    TargetStore,
    migrations,
)
from ujin.store.baseline import Baseline, BaselineVersion, Page, pack, unpack

SINK = SinkRef("s", "stdout", "{}")


def baseline(version, payload="a"):
    return Baseline(BaselineVersion(version, "rule", payload), payload, (Page(b"\0\n"),))


@pytest.fixture
def database():
    with closing(Database("state.db")) as database:
        yield database


@pytest.fixture
def store(database):
    return TargetStore(database)


def ids(store, *claims, owner="file"):
    return [state.id for state in store.claim([Claim(*claim) for claim in claims], owner)]


def test_the_file_is_private_and_in_wal_mode(database):
    with database.reading() as db:
        assert db.execute("PRAGMA journal_mode").fetchone() == ("wal",)
    assert stat.S_IMODE(Path("state.db").stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (f"PRAGMA application_id = {migrations.APPLICATION_ID}; PRAGMA user_version = 99", "newer"),
        ("CREATE TABLE notes (text)", "another program"),
        (None, "not a database"),
    ],
)
def test_a_file_that_is_not_ours_to_write_is_refused_untouched(script, message):
    if script:
        with closing(sqlite3.connect("x.db")) as db:
            db.executescript(script)
    else:
        Path("x.db").write_text("targets: []\n" * 20)
    before = Path("x.db").read_bytes()
    with pytest.raises(StoreError, match=message):
        SiteStore("x.db")
    assert Path("x.db").read_bytes() == before


def test_a_migration_keeps_the_data_and_a_failing_one_changes_nothing(database, store, monkeypatch):
    [target] = ids(store, ("o", "s", "k", False))
    store.commit(target, baseline(1), True)
    database.close()
    step = ("ALTER TABLE targets ADD COLUMN note TEXT",)
    released = migrations.MIGRATIONS
    monkeypatch.setattr(migrations, "MIGRATIONS", [*released, (*step, "NONSENSE")])
    with pytest.raises(StoreError):
        store.baseline(target)
    monkeypatch.setattr(migrations, "MIGRATIONS", [*released, step])
    assert store.baseline(target) == baseline(1)
    with database.reading() as db:
        assert db.execute("SELECT note FROM targets").fetchall() == [(None,)]


def test_a_commit_needs_the_version_that_was_compared(database, store):
    [target] = ids(store, ("o", "s", "k", False))
    assert store.commit(target, baseline(1), True, PendingEvents([{"id": "e1"}], [SINK]))
    assert not store.commit(target, baseline(1, "b"), True, PendingEvents([{"id": "e2"}], [SINK]))
    assert store.baseline(target).payload == "a"
    assert [row["id"] for row in Outbox(database).listing()] == ["e1"]


def test_a_baseline_is_not_stored_without_its_event(store):
    [target] = ids(store, ("o", "s", "k", False))
    with pytest.raises(StoreError):
        store.commit(target, baseline(1), True, PendingEvents([{"id": None}], [SINK]))
    assert store.baseline(target) is None
    assert store.state(target).changes == 0


def test_state_follows_a_target_through_edits(store):
    a, b = ids(store, ("url", "a", "k", False), ("url", "b", "k", False))
    assert ids(store, ("url", "b2", "k", False), ("url", "a", "k", False)) == [b, a]
    new, *kept = ids(
        store, ("url", "c", "k", False), ("url", "a", "k", False), ("url", "b2", "k", False)
    )
    assert (kept, new in kept) == ([a, b], False)
    assert ids(store, ("moved", "a2", "k", False))[0] not in (a, b, new)


def test_a_chosen_key_keeps_its_row(store):
    one, two = ids(store, ("url", "1", "one", True), ("url", "2", "two", True))
    edited = ("url", "3", "url", False), ("url", "4", "two", True), ("url", "5", "one", True)
    assert ids(store, *edited)[1:] == [two, one]


@pytest.mark.parametrize("owners", [(None, None), ("a.yaml", "b.yaml")])
def test_strangers_on_one_url_take_no_rows_from_each_other(store, owners):
    first = ids(store, ("url", "a", "k", False), owner=owners[0])
    assert ids(store, ("url", "b", "k", False), owner=owners[1]) != first


def test_one_holder_at_a_time_has_a_lease(database):
    first, second = Lease(database, "duty"), Lease(database, "duty")
    assert (first.take(), second.take()) == (True, False)
    first.release()
    assert second.take()
    second.release()


@given(st.lists(st.builds(Page, st.binary(), st.text(), st.text(), st.none() | st.integers())))
def test_pages_survive_packing(pages):
    assert unpack(pack(pages)) == tuple(pages)


def test_targets_that_are_all_edited_at_once_keep_their_own_rows(store):
    def claims(version):
        for n in range(300):
            config = json.dumps({"headers": {"User": str(n)}, "timeout_secs": version})
            yield "url", f"{n}-{version}", "k", False, config

    before = ids(store, *claims(1))
    assert ids(store, *reversed(list(claims(2)))) == before[::-1]


def test_a_position_that_another_letter_has_taken_is_forgotten(database, store):
    for target in ids(store, ("a", "a", "a", False), ("b", "b", "b", False)):
        store.commit(target, baseline(1), True, PendingEvents([{"id": target}], [SINK]))
    outbox = Outbox(database)
    for letter in outbox.due(SINK.id, time.time(), 2):
        outbox.note_position(letter, "out.csv", 7)
    assert [letter.position for letter in outbox.due(SINK.id, time.time(), 2)] == [None, 7]
