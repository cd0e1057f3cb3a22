"""An edit of a selector, a token, a rule or a limit raises no alert, and leaks no secret."""

import json
import sqlite3
import zlib
from contextlib import closing, suppress

import pytest

from tests.support import (
    Reply,
    feed,
    headlines,
    outcomes,
    part,
    read_lines,
    sitemap,
    sweep,
    ujin,
    watch,
    write,
    write_targets,
)
from ujin.poll.list import ListPollable
from ujin.store import deltas

EVENTS = [part("jsonl", path="events.jsonl")]
ITEMS = {"item_selector": "li", "fields": {"name": "b", "votes": "i"}}


def stored_bytes(path):
    """All that a database holds, with its compressed values opened."""
    found = []
    with closing(sqlite3.connect(path)) as db:
        for (table,) in db.execute(
            "SELECT name FROM sqlite_master WHERE type = 'table'"
        ).fetchall():
            for value in (value for row in db.execute(f"SELECT * FROM {table}") for value in row):
                found.append(repr(value).encode())
                with suppress(TypeError, zlib.error):
                    found.append(zlib.decompress(value))
        for table in ("baselines", "snapshots"):
            for row in db.execute(f"SELECT {deltas.COLUMNS} FROM {table}").fetchall():
                keyframe = deltas.load_keyframe(db, *row[2:])
                found += deltas.decode(deltas.Stored(*row), keyframe)
    return b"\n".join(found)


def listing(names):
    return "".join(f"<li><b>{name}</b><i>1</i>" for name in names)


@pytest.mark.parametrize(
    ("kind", "before", "after", "old", "new"),
    [
        ("site", {"selectors": ["#a"]}, {"selectors": [".b"]}, "<p id=a>{}", "<p class=b>{}"),
        (
            "site",
            {"selectors": ["h1", "#a"]},
            {"selectors": ["h1", ".b"]},
            "<h1>Fee</h1><p id=a>{}",
            "<h1>Fee</h1><p class=b>{}",
        ),
        ("api", {"json_path": "a"}, {"json_path": "b"}, '{{"a": {}}}', '{{"b": {}}}'),
        (
            "list",
            {"item_selector": "li", "fields": {"name": "i", "fee": "b"}},
            {"item_selector": "p", "fields": {"name": "i", "fee": "b"}},
            "<li><i>Entry</i><b>{}</b>",
            "<p><i>Entry</i><b>{}</b>",
        ),
    ],
)
def test_a_mended_selector_is_held_against_what_the_old_one_saw(
    site, kind, before, after, old, new
):
    def targets(keys):
        write_targets(
            *({kind: {"url": site(f"/{k}"), "key": k} | keys} for k in ("same", "raised"))
        )

    targets(before)
    site["*"] = old.format(10)
    sweep()
    site["/same"], site["/raised"] = new.format(10), new.format(15)
    targets(after)
    rows = sweep()
    assert rows["same"]["outcome"] == "unchanged"
    assert "10 → 15" in rows["raised"]["diff"]["summary"]


@pytest.mark.parametrize(
    ("kind", "keys", "reply"),
    [
        ("list", {"item_selector": "h2"}, lambda n, _: headlines(*range(n)).replace("/story/", "")),
        (
            "site",
            {"compare": "links"},
            lambda n, token: f"<a href=/{token}/x>{n}</a><a href=y>y</a>",
        ),
        (
            "scrape",
            {"render": "http"},
            lambda n, _: headlines(*range(n)).replace("/story", "story"),
        ),
        ("rss", {}, lambda n, _: feed(*(f"<title>{k}</title><link>{k}</link>" for k in range(n)))),
        ("sitemap", {}, lambda n, token: sitemap(*(f"/{token}/{k}" for k in range(n)))),
    ],
)
def test_a_token_in_the_url_is_never_kept_and_may_be_replaced(site, monkeypatch, kind, keys, reply):
    target = {"url": site("/${TOKEN}/jobs"), "key": "it", "sinks": EVENTS} | keys
    write_targets({kind: target})
    seen = []
    for token, count in (("first-s3cr3t", 6), ("second-s3cr3t", 6), ("third-s3cr3t", 7)):
        monkeypatch.setenv("TOKEN", token)
        site[f"/{token}/jobs"] = reply(count, token)
        seen.append(sweep()["it"])
    assert [row["outcome"] for row in seen] == ["changed", "unchanged", "changed"]
    assert len(seen[2]["diff"]["added"]) == 1
    assert "s3cr3t" not in json.dumps([seen, read_lines("events.jsonl")])
    assert b"s3cr3t" not in stored_bytes("targets.db")
    assert seen[2]["diff"]["summary"] in ujin("diff", "it").stdout


def test_a_job_keeps_its_state_and_its_304s_under_a_token(site, serve):
    tagged = Reply("<a href=next>Next</a>", headers={"ETag": '"1"'})
    site["*"] = lambda hit: Reply(status=304) if hit.headers["If-None-Match"] else tagged
    source = part("site", url=site("/${PLACE}/page"), compare="links")
    write("workflows/a.yaml", {"enabled": False, "source": source})
    runs = []
    for token in ("first-s3cr3t", "second-s3cr3t"):
        service = serve("jobs-serve", PLACE=token)
        runs += [service.post("/jobs/a/run") for _ in range(2)]
        assert "s3cr3t" not in service.get("/jobs/a/feed.atom") + service.get("/ui/jobs/a")
        service.stop()
    assert [run["changed"] for run in runs] == [True, False, False, False]
    assert [hit.headers["If-None-Match"] for hit in site.hits] == [None, '"1"'] * 2
    assert b"s3cr3t" not in stored_bytes("ujin-jobs.db")


def test_an_edit_of_a_rule_raises_no_alert_and_hides_none(site, monkeypatch):
    def poll(rule):
        write("rules.yaml", {"hosts": {site.host: rule}})
        return sweep()["it"]

    monkeypatch.setenv("PER_HOST_CONFIG_PATH", "rules.yaml")
    write_targets({"scrape": {"url": site(), "key": "it"}})
    site["/"], site["/news.rss"] = headlines(*range(9)), feed("a", "b")
    assert len(poll({})["payload"]["links"]) == 9
    site.pages["/"] += "<!-- another request -->"
    narrow = {"extract": {"url_path_deny_patterns": ["/story/[0-2]"]}}
    row = poll(narrow)
    assert (row["outcome"], len(row["payload"]["links"])) == ("unchanged", 6)
    site["/"] = headlines(*range(10))
    assert [link["url"] for link in poll({})["diff"]["added"]] == [site("/story/9")]
    by_feed = {"strategy": "rss", "rss_url": site("/news.rss")}
    assert poll(by_feed)["outcome"] == "unchanged"
    site["/news.rss"] = feed("c", "a", "b")
    assert poll(by_feed)["changed"]


@pytest.mark.parametrize(
    ("versions", "added", "removed"),
    [
        (["abcd", "nabcd"], "n", ""),
        (["abc", "nab"], "n", ""),  # the page ends at the limit too
        (["abcd", "acd"], "", "b"),
        (["abc", "abn"], "n", "c"),
        (["abc", "ab"], "", "c"),
        (["abcd", "dcba"], "", ""),
        (["abcd", "abcdn"], "", ""),
        (["abcd", "abcdn", "abcnd", "nabcd"], "n", ""),  # a newcomer is told once it has risen
        (["abcd", "nabcd", "abcnd", "nabcd"], "", ""),  # and only once
    ],
)
async def test_an_item_that_crosses_the_limit_is_no_change(site, versions, added, removed):
    results = await watch(site, ListPollable(site(), limit=3, **ITEMS), *map(listing, versions))
    diff = results[-1].diff or {"added": [], "removed": []}
    assert outcomes(results)[-1] == ("changed" if added or removed else "unchanged")
    assert ["".join(r["name"] for r in diff[how]) for how in ("added", "removed")] == [
        added,
        removed,
    ]
