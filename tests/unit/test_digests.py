"""What a digest says, and what becomes of it when its sink is down or is edited."""

import json
import time
from contextlib import closing
from unittest.mock import Mock

import pytest

from ujin.config.environment import Options
from ujin.diff import diff_values
from ujin.diff.phrases import phrases
from ujin.engine.target_set import TargetSet
from ujin.jobs.targets import parse_targets
from ujin.poll.product_diff import diff_product
from ujin.sinks.digest import compose_digest
from ujin.sinks.notices import undelivered
from ujin.store import Database, Outbox, PendingEvents
from ujin.store.backlog import Backlog
from ujin.store.notices import Notices
from ujin.store.outbox import read_entries
from ujin.web.jobs import summary

OLD, NEW = "json://me:wrong@h.test/", "json://me:right@h.test/"


def digest(url, period="1h"):
    return {"notify": {"urls": url, "digest": period}}


class Setup:
    """A database with one target for each file, whose changes are posted by hand."""

    def __init__(self, database):
        self.database, self.outbox = database, Outbox(database)

    async def load(self, *sinks, file="a", key="Fees"):
        site = {"url": f"http://{file}.test/", "key": key, "tags": "legal"}
        text = json.dumps({"sinks": sinks, "targets": [{"site": site}]})
        self.targets = TargetSet(self.database, time.monotonic)
        await self.targets.replace(parse_targets(text, file, Options()).jobs, f"/{file}.yaml")
        [self.target] = self.targets

    def change(self, old, new, **more):
        event = {"id": new, "job_id": self.target.key, "url": None, "payload": new}
        event |= {"diff": diff_values(old, new)} | more
        self.outbox.post(self.target.id, PendingEvents([event], self.target.job.outputs.sinks))

    def queued(self, later=7200):
        self.outbox.queue_digests(time.time() + later)
        with self.database.reading() as db:
            return read_entries(db, "1 ORDER BY seq")


@pytest.fixture
def setup(tmp_path):
    with closing(Database(tmp_path / "state.db")) as database:
        yield Setup(database)


def body(entry):
    return compose_digest(entry.event).body[0].text.strip().splitlines()


async def test_mending_a_sink_moves_its_parked_digest_and_its_waiting_changes(setup):
    await setup.load(digest(OLD))
    setup.change("one", "two")
    setup.outbox.failed(setup.queued(), "HTTP 401", None)
    setup.change("two", "three")
    await setup.load(digest(NEW))
    entries = setup.queued()
    assert [body(entry)[1] for entry in entries] == ["• Fees: one → two", "• Fees: two → three"]
    assert all(NEW in entry.sink.config for entry in entries)
    assert setup.outbox.counts() == (2, 0)


async def test_a_digest_never_moves_to_the_sink_of_other_targets(setup):
    await setup.load(digest(OLD))
    setup.change("one", "two")
    setup.outbox.failed(setup.queued(), "HTTP 401", None)
    await setup.load()
    await setup.load(digest(NEW), file="b")
    assert [OLD in entry.sink.config for entry in setup.queued()] == [True]


async def test_the_last_digest_of_a_removed_sink_has_its_tags_and_no_health_line(setup):
    await setup.load(digest(OLD))
    setup.change("one", "two")
    await setup.load(digest("json://elsewhere.test/"), key="Charges")
    [entry] = setup.queued()
    assert OLD in entry.sink.config
    assert body(entry) == ["legal (1)", "• Charges: one → two"]
    assert compose_digest(entry.event).footer is None


async def test_the_other_sinks_hear_at_once_of_a_digest_that_is_stuck(setup):
    await setup.load(digest(OLD), digest("json://elsewhere.test/", "1d"))
    setup.change("one", "two")
    setup.outbox.failed(setup.queued(), "HTTP 401", None)
    outputs_of = setup.targets.outputs_of
    Notices(setup.database).report(
        outputs_of, lambda stuck: undelivered(stuck, [*map(outputs_of, stuck.entry.targets)])
    )
    _, notice = setup.queued()
    assert notice.event["event"] == "undelivered"
    assert "elsewhere" in notice.sink.config
    assert Backlog(setup.database).entries()[0].target.key == "Fees"


async def test_a_template_s_messages_take_the_place_of_the_diff_and_the_rest_are_counted(setup):
    await setup.load(digest(OLD))
    for n in range(7):
        setup.change(f"v{n}", f"v{n + 1}", message=f"News {n}")
    lines = [line.strip() for line in body(*setup.queued())[1:]]
    assert lines == ["• Fees: News 2", "News 3", "News 4", "News 5", "News 6", "… and 2 more"]


async def test_the_events_of_one_change_keep_their_own_records_and_count_once(setup):
    await setup.load(digest(OLD))
    old, new = ([{"name": name, "count": n} for name in "AB"] for n in (1, 2))
    diff = diff_values(old, new)
    event = {"id": "1", "job_id": "Fees", "diff": diff | {"added": [{"name": "C"}]}}
    pieces = [event | {"payload": record} for record in new]
    setup.outbox.post(setup.target.id, PendingEvents(pieces, setup.target.job.outputs.sinks))
    lines = [line.strip() for line in body(*setup.queued())[1:]]
    assert lines == ["• Fees: A: count 1 → 2", "B: count 1 → 2", "+ C"]


@pytest.mark.parametrize(("price_of_s", "told"), [(20, ["Shirt", "Shirt, M"]), (15, ["Shirt"])])
def test_a_new_price_of_only_some_variants_names_them(price_of_s, told):
    def shirt(*prices):
        variants = [{"name": name, "price": n} for name, n in zip("SM", prices, strict=True)]
        rest = {"currency": "EUR", "in_stock": True, "sources": {}}
        return {"title": "Shirt", "price": min(prices), "variants": variants} | rest

    new = shirt(price_of_s, 15)
    lines = phrases(diff_product(shirt(20, 20), new), new, 9)
    assert [line.partition(":")[0] for line in lines] == told


def test_the_reasons_follow_the_count_of_the_blind_and_name_no_query():
    url = "https://h.test/page?token=abc"
    blind = [{"key": url, "name": url, "url": None, "error": "HTTP 404"}]
    health = {"healthy": 2, "paused": 1, "new": 0, "blind": blind}
    message = compose_digest({"changes": [], "minor": 0, "health": health})
    assert message.footer == "2 healthy, 1 paused, 1 blind: h.test/page (HTTP 404)"


async def test_a_watch_that_sees_only_in_part_has_its_error_in_the_list_of_jobs(setup):
    await setup.load()
    setup.target.misses, setup.target.error = 1, "shop.test: HTTP 500"
    assert summary(Mock(), setup.target)["last_error"] == "shop.test: HTTP 500"
