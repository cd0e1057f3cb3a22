"""Versions that are stored as deltas: what they cost, how long they stay, and what damage does."""

import gzip
import json
import random
import sqlite3
import zlib
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import DATA
from ujin.diff.report import note
from ujin.errors import Damaged, NotFound
from ujin.store import Claim, Database, NewSnapshot, Snapshots, TargetStore, deltas
from ujin.store.baseline import Baseline, BaselineVersion, Page, unpack
from ujin.store.owners import delete_row

DAY = 86400


def body(number, size=20_000, edited=2000):
    """Bytes that do not compress, of which `edited` are new in each version."""
    return random.Random(0).randbytes(size) + random.Random(number + 1).randbytes(edited)


class Watch:
    """One target's row, to which a test commits versions."""

    def __init__(self, database=None, key="a", target=None):
        self.db = database or Database()
        self.store, self.snapshots = TargetStore(self.db), Snapshots(self.db)
        self.id = (
            target or self.store.claim([Claim("origin", f"source.{key}", key, False)], None)[0].id
        )

    def commit(self, content, *, changed=True, keep=None, ts=0.0, minor=None, quota=None):
        old = self.store.state(self.id).version
        version = BaselineVersion(old.number + 1 if old else 1, "rule/", "print")
        event = {"id": "id", "ts": ts, "fingerprint": "print", "diff": note("edited")}
        snapshot = NewSnapshot(event, None, keep, minor, quota) if changed else None
        baseline = Baseline(version, {"size": len(content)}, (Page(content),), ["memory"])
        assert self.store.commit(self.id, baseline, changed, snapshot=snapshot)

    def sql(self, query, *values):
        with self.db.writing() as db:
            return db.execute(query, values).fetchall()

    def history(self):
        """The body of each version, or None for one that cannot be read."""
        found = {}
        for version in self.snapshots.versions(self.id):
            try:
                found[version] = self.snapshots.get(self.id, version).pages[0].body
            except NotFound:
                found[version] = None
        return found

    def latest(self):
        return self.store.baseline(self.id).pages[0].body


STEPS = st.tuples(
    st.sampled_from([0, 100, 2000, 5000]), st.sampled_from(["same", "minor", "alert"])
)


@settings(max_examples=40)
@given(st.lists(STEPS, min_size=1, max_size=30), st.sampled_from([None, 0, 1, 4]))
def test_whatever_is_kept_reads_back_and_nothing_else_stays(steps, keep):
    watch, written = Watch(), []
    for number, (edited, grade) in enumerate(steps):
        content = body(number, 5000 if edited else 10, edited)
        minor = "a menu" if grade == "minor" else None
        watch.commit(content, changed=grade != "same", keep=keep, minor=minor)
        written += [content] * (grade != "same")
        assert watch.latest() == content
    assert all(written[version - 1] == content for version, content in watch.history().items())
    used = watch.sql("SELECT chain FROM snapshots UNION SELECT chain FROM baselines")
    assert set(watch.sql("SELECT chain FROM keyframes")) == set(used) - {(None,)}
    with watch.db.writing() as db:
        delete_row(db, watch.id)
    assert watch.sql("SELECT * FROM keyframes") == []


@pytest.mark.parametrize("size", [50_000, 3_000_000])
def test_a_small_edit_takes_little_room_however_large_the_page(size):
    watch = Watch()
    watch.commit(body(0, size, 100))
    watch.commit(body(1, size, 100))
    watch.commit(body(2, size, 100), changed=False)
    sizes = watch.sql(
        "SELECT length(pages) FROM snapshots UNION SELECT length(pages) FROM baselines"
    )
    assert max(sizes) < (300 + size // 500,)
    assert watch.latest() == body(2, size, 100)


def test_a_chain_is_bounded():
    watch, count = Watch(), deltas.MAX_CHAIN + 2
    for number in range(count):
        watch.commit(body(number, edited=4000))
    chains = watch.sql("SELECT max(link) + 1 FROM keyframes GROUP BY chain")
    assert chains == [(deltas.MAX_CHAIN,), (2,)]
    assert list(watch.history().values()) == [body(n, edited=4000) for n in range(count)]


def flipped(blob):
    middle = len(blob) // 2
    return blob[:middle] + bytes([blob[middle] ^ 1]) + blob[middle + 1 :]


@pytest.mark.parametrize(
    "damage", [flipped, lambda blob: blob[:-5], lambda _: b"", lambda _: "text"]
)
def test_one_damaged_row_costs_at_most_its_own_version(damage):
    watch = Watch()
    for number in range(5):
        watch.commit(body(number, edited=2000 * (number % 3)))
    whole, latest = watch.history(), watch.latest()
    columns = ("keyframes", "frame"), ("snapshots", "pages"), ("snapshots", "diff")
    for table, column in (*columns, ("baselines", "pages"), ("baselines", "memory")):
        update = f"UPDATE {table} SET {column} = ? WHERE rowid = ?"
        for row, blob in watch.sql(f"SELECT rowid, {column} FROM {table}"):
            watch.sql(update, damage(blob), row)
            assert watch.history() == whole | ({row: None} if table == "snapshots" else {})
            assert len(watch.snapshots.changes(watch.id)) == 5
            assert len(watch.snapshots.payloads(watch.id)) >= 4
            assert watch.latest() == latest
            watch.sql(update, blob, row)


def test_a_target_goes_on_when_both_copies_of_its_keyframe_are_lost():
    watch = Watch()
    watch.commit(body(0))
    watch.sql("UPDATE keyframes SET frame = x'00'")
    with pytest.raises(Damaged, match="restore a backup"):
        watch.latest()
    watch.commit(body(1))
    assert watch.history() == {1: None, 2: body(1)}


def test_a_copy_of_a_target_and_its_original_go_their_own_ways():
    original = Watch()
    original.commit(body(0))
    copy = Watch(original.db, "b")
    original.commit(body(1, edited=5000))
    copy.commit(body(2, edited=5000))
    assert original.history() == {1: body(0), 2: body(1, edited=5000)}
    with original.db.writing() as db:
        delete_row(db, original.id)
    assert copy.history() == {1: body(0), 2: body(2, edited=5000)}


@pytest.mark.parametrize(
    ("days_apart", "keys", "kept"),
    [
        (1, {}, 80),
        (6, {}, 62),
        (30, {}, 50),
        (1, {"keep": 3}, 3),
        (30, {"keep": 70}, 70),
        (1, {"quota": 9}, 9),
    ],
)
def test_a_year_of_changes_is_kept_and_at_least_fifty(days_apart, keys, kept):
    watch = Watch()
    for number in range(80):
        watch.commit(b"small", ts=number * days_apart * DAY, **keys)
    assert watch.snapshots.versions(watch.id) == list(range(81 - kept, 81))


def test_a_page_that_is_not_for_the_history_is_only_in_the_baseline():
    watch, pages = Watch(), (Page(body(0)), Page(b"an image", in_history=False))
    event = {"id": "id", "ts": 0, "fingerprint": "print", "diff": None}
    baseline = Baseline(BaselineVersion(1, "rule/", "print"), None, pages)
    watch.store.commit(watch.id, baseline, True, snapshot=NewSnapshot(event, None, None))
    assert watch.store.baseline(watch.id).pages == pages
    assert watch.snapshots.get(watch.id, 1).pages == pages[:1]


def test_keep_0_leaves_no_past_version_even_as_a_keyframe():
    watch = Watch()
    watch.commit(body(0))
    watch.commit(body(1), keep=0)
    assert watch.sql("SELECT * FROM keyframes") == watch.sql("SELECT * FROM snapshots") == []


def test_the_versions_of_format_3_stay_readable_among_new_ones(tmp_path):
    file = tmp_path / "old.db"
    file.write_bytes(gzip.decompress((DATA / "formats" / "3.db.gz").read_bytes()))
    with closing(sqlite3.connect(file)) as db:
        rows = db.execute("SELECT target, version, payload, pages FROM snapshots").fetchall()
    assert len(rows) > 3
    with closing(Database(file)) as database:
        for target, version, payload, pages in rows:
            watch = Watch(database, target=target)
            assert watch.store.baseline(target).version.number
            watch.commit(body(version))
            assert watch.latest() == body(version)
            old = watch.snapshots.get(target, version)
            assert old.payload == json.loads(zlib.decompress(payload))
            assert old.pages == unpack(zlib.decompress(pages))
