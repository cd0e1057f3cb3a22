"""What is unread, what is stuck, and when a held target is next polled."""

import gzip
import sys
from datetime import UTC, datetime
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from tests.support import DATA
from ujin.adapt.hosts import HostRecord, with_response
from ujin.adapt.schedule import Schedule
from ujin.diff import diff_values
from ujin.engine.history.unread import unread_changes
from ujin.engine.history.why import next_poll
from ujin.store import (
    Claim,
    Database,
    NewSnapshot,
    Outbox,
    PendingEvents,
    SinkRef,
    TargetStore,
    Watches,
)
from ujin.store.backlog import Backlog
from ujin.store.baseline import Baseline, BaselineVersion
from ujin.store.inbox import Inbox
from ujin.store.snapshots import Snapshots


def new_target(database, key="it", *sinks):
    return TargetStore(database).claim([Claim(key, key, key, True, sinks=sinks)], None)[0].id


def change(database, target, old, new, *, minor=None, keep=50):
    """Store a change of a price, or with no `old` a first poll."""
    store = TargetStore(database)
    last = store.state(target).version
    version = BaselineVersion(last.number + 1 if last else 1, "", str(new), "")
    diff = None if old is None else diff_values({"price": old}, {"price": new})
    event = {"id": str(version), "ts": 1.0, "fingerprint": str(new), "diff": diff}
    baseline = Baseline(version, {"price": new}, (), None, 200, 1.0)
    assert store.commit(target, baseline, not minor, snapshot=NewSnapshot(event, None, keep, minor))


def net(database):
    """The old and the new price of each unread target, and how many changes it has lost."""
    return [
        ([(c["old"], c["new"]) for diff in news.net for c in diff["changed"]], news.lost)
        for news in (unread_changes(database, one) for one in Inbox(database).unread())
    ]


def test_an_upgrade_leaves_old_changes_read_and_the_next_one_unread():
    Path("old.db").write_bytes(gzip.decompress((DATA / "formats" / "3.db.gz").read_bytes()))
    database = Database("old.db")
    assert Watches(database).changes()
    assert Inbox(database).unread() == []
    change(database, Snapshots(database).find("shop").id, 17, 15)
    assert net(database) == [([(17, 15)], 0)]
    database.close()


@given(st.lists(st.sampled_from(["alert", "minor", "draw", "mark"]), max_size=20))
def test_all_that_came_after_the_marked_page_was_drawn_is_unread(steps):
    inbox = Inbox(database := Database())
    change(database, target := new_target(database), None, 0)
    stored, drawn, read = [], 0, 0
    for step in steps:
        if step == "draw":
            drawn = len(stored)
        elif step == "mark":
            inbox.mark_read({target: (read := drawn) + 1})
        else:
            change(database, target, 0, 1, minor="why" if step == "minor" else None)
            stored.append(step)
    left = stored[read:]
    found = [(one.latest - one.read, one.has_alert) for one in inbox.unread()]
    assert found == [(len(left), "alert" in left)] * bool(left)


def test_it_tells_of_alerts_that_are_no_longer_kept_but_not_of_minor_changes():
    change(database := Database(), target := new_target(database), None, 0, keep=3)
    for _ in range(5):
        change(database, target, 0, 0.5, minor="why", keep=3)
    change(database, target, 0, 1, keep=3)
    assert net(database) == [([(0, 1)], 0)]
    Inbox(database).mark_read({target: sys.maxsize})
    for price in range(1, 6):
        change(database, target, price, price + 1, keep=3)
    assert net(database) == [([(3, 6)], 2)]


def test_a_change_is_unread_after_the_versions_have_begun_again():
    change(database := Database(), target := new_target(database), None, 0)
    change(database, target, 0, 1)
    Inbox(database).mark_read({target: 2})
    change(database, target, 1, 2, keep=0)
    change(database, target, 2, 3)
    assert net(database) == [([(2, 3)], 0)]


def test_a_stuck_digest_counts_against_each_target_that_sends_to_its_sink():
    database, sink = Database(), SinkRef("0123456789abcdef", "webhook", "{}")
    sending, other = new_target(database, "sending", sink), new_target(database, "other")
    Outbox(database).post("digest", PendingEvents([{"id": "1"}], [sink], parked="HTTP 410"))
    backlog = Backlog(database)
    assert {sending, other}.intersection(backlog.stuck_targets()) == {sending}
    assert [stuck["error"] for stuck in backlog.undelivered(sending)] == ["HTTP 410"]
    assert backlog.undelivered(other) == []


def test_a_host_that_keeps_us_out_loses_health_and_one_with_a_missing_page_does_not():
    health = [with_response(HostRecord("a"), 0, n, 0.1, None).health for n in (401, 403, 404)]
    assert health == [0.8, 0.8, 1.0]


def test_a_hold_that_ends_outside_the_active_hours_moves_the_poll_into_them():
    def at(day, hour):
        return datetime(2026, 3, day, hour, tzinfo=UTC).timestamp()

    schedule = Schedule(active=("09:00-17:00",))
    polls = [next_poll(at(2, 10), at(2, hour), schedule) for hour in (9, 12, 20)]
    assert polls == [at(2, 10), at(2, 12), at(3, 9)]
