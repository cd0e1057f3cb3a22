"""`when: {asks: …}` against a local server that keeps the Chat Completions contract."""

import asyncio
import json
import threading
from contextlib import asynccontextmanager

import pytest

from tests.integration.test_alerts import apprise
from tests.integration.test_documents import model, says  # noqa: F401
from tests.integration.test_history import cli
from tests.support import Reply, feed, read_lines
from ujin.config.environment import Options
from ujin.engine.poller import Poller
from ujin.jobs.targets import parse_targets
from ujin.session.resources import Resources

OUT = {"jsonl": {"path": "out"}}
ASKS = {"when": {"asks": "Is it cheaper?"}}


@pytest.fixture
def answers(model):  # noqa: F811
    return model


@asynccontextmanager
async def polling(*targets, **top):
    """Run an engine on `targets.db`, and give it with its targets."""
    poller = Poller(Resources.learning("targets.db", Options.load()))
    text = json.dumps({"rate": 1000, "targets": targets} | top)
    async with poller.open():
        await poller.load(parse_targets(text, "test", Options.load()))
        yield poller, list(poller.target_set.targets.values())


async def alerts(site, *pages, kind="http", transforms=(ASKS,), sinks=()):
    keys = {"url": site(), "key": "shop", "transforms": transforms, "grace": 0}
    async with polling({kind: keys}, sinks=[OUT, *sinks]) as (poller, mine):
        for page in pages:
            site["/"] = page
            await poller.sweep(mine)
    return read_lines("out")


async def test_a_yes_alerts_with_its_reason_and_a_no_stays_in_the_history(site, other, answers):
    answers(lambda hit: says("Yes, it fell." if b"+ Price 5" in hit.body else "No, it rose."))
    site["/phone"], rises = "ok", [f"Price {n}" for n in range(10, 35)]
    notify = {"notify": {"urls": apprise(site, "/phone")}}
    [event] = await alerts(site, "Price 9", "Price 5", *rises, sinks=[notify])
    assert event["reason"] == "it fell."
    assert site.got("/phone")[0].json()["message"].startswith("it fell.\n")
    asked = other.hits[0].json()
    assert (asked.keys(), len(other.hits)) == ({"model", "messages"}, 26)
    assert "Price" not in asked["messages"][0]["content"]
    assert "- Price 9\n+ Price 5\n\n</change>\n\nQuestion: Is it" in asked["messages"][1]["content"]
    history = cli("history", "shop", "--db", "targets.db", "--limit", 50, "--json")
    assert [c["minor"] for c in history] == ["the model answered no (it rose.)"] * 25 + [None] * 2


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (Reply({"error": {"message": "too long"}}, 400), "HTTP 400: too long"),
        (Reply(says("No."), delay=5), "the model failed"),
        (says("Bananas"), "neither yes nor no"),
        (says("No, since", finish_reason="length"), "cut short"),
    ],
)
async def test_a_change_that_is_not_judged_is_an_alert(site, answers, monkeypatch, reply, cause):
    monkeypatch.setenv("UJIN_LLM_TIMEOUT_SECS", "0.2" if "failed" in cause else "60")
    answers(reply)
    [event] = await alerts(site, "a", "b")
    assert event["reason"].startswith("Not judged, since")
    assert cause in event["reason"]


async def test_a_no_to_part_of_a_change_loses_nothing(site, other, answers):
    answers(says("No, nothing of note."))
    [event] = await alerts(site, "a", "\n".join(f"行 {n} " * 9 for n in range(2000)))
    assert event["reason"].startswith("Not judged, since the change is too long")
    assert len(other.hits[0].json()["messages"][1]["content"].encode()) < 6200


async def test_each_new_entry_can_be_judged_alone(site, other, answers):
    answers(lambda hit: says("Yes, a kettle." if b"kettle" in hit.body else "No, a mug."))
    steps = [{"flatten": {"path": "payload.new_items"}}, ASKS]
    pages = feed("old"), feed("kettle", "mug", "old")
    [event] = await alerts(site, *pages, kind="rss", transforms=steps)
    assert (event["payload"]["new_items"]["title"], len(other.hits)) == ("kettle", 2)


async def test_a_model_that_keeps_failing_is_left_alone(site, other, answers):
    answers(Reply(status=401))
    assert (len(await alerts(site, *"abcdef")), len(other.hits)) == (5, 3)


async def test_a_slow_model_holds_up_no_poll_and_a_stop_loses_no_alert(site, answers, monkeypatch):
    monkeypatch.setenv("PER_HOST_CONCURRENCY", "1")
    monkeypatch.setenv("UJIN_LLM_TIMEOUT_SECS", "100")
    asked, released, answered = (threading.Event() for _ in range(3))
    answers(lambda hit: (asked.set(), released.wait(60), answered.set(), says("No."))[-1])
    judged = {"http": {"url": site("/a"), "transforms": [ASKS], "sinks": [OUT]}}
    site["*"] = "a"
    async with polling(judged, {"http": {"url": site("/b")}}) as (poller, (slow, plain)):
        await poller.poll(slow)
        site["*"] = "b"
        waiting = asyncio.create_task(poller.poll(slow))
        await asyncio.to_thread(asked.wait, 60)
        assert (await asyncio.wait_for(poller.poll(plain), 30)).ok
        assert not waiting.done()
    assert not answered.is_set()
    released.set()
    async with polling(judged) as (poller, _):
        await poller.deliver(None)
    assert [event["reason"] for event in read_lines("out")] == [
        "Not judged, since ujin was stopped before the model answered"
    ]
