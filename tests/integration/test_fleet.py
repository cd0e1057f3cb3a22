"""Real scrapyd nodes: a fleet of bare ones with our egg, and a thin egg over an installed ujin."""

import json
import re
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest
from typer.testing import CliRunner

from tests.installs import Scrapyd, bare_python, checkout, list_nodes
from tests.support import Reply, job, many_sites, part, read_lines, until, write, write_targets
from ujin.cli import app
from ujin.fleet.shard import Shard


def fleet(*args, code=0):
    done = CliRunner().invoke(app, ["fleet", *args, "--json"], catch_exceptions=False)
    assert done.exit_code == code, done.output
    return json.loads(done.stdout)


def states(*args, code=0):
    return [row["state"] for row in fleet(*args, code=code)]


@pytest.mark.timeout(400)
@pytest.mark.slow
def test_three_nodes_poll_3000_targets_through_a_kill_and_a_move(tmp_path, monkeypatch):
    python = bare_python(tmp_path)
    monkeypatch.chdir(checkout(tmp_path))
    with ExitStack() as stack:
        a, b, c = nodes = [stack.enter_context(Scrapyd(name, python=python)) for name in "abc"]
        sites = stack.enter_context(many_sites(100))
        for site in sites:
            site["*"] = Reply("old", headers={"ETag": '"1"'})
        targets = {site(f"/{n}"): {"url": site(f"/{n}")} for site in sites for n in range(30)}
        quick = next(site for site in sites if Shard(2, 3).has(site.host))
        targets[quick("/0")] |= {"base": 0.5, "min": 0.5, "max": 0.5}
        keys = {"defaults": {"base": "1d", "min": "1d", "max": "1d"}, "burst": 1000}
        keys["sinks"] = [{"jsonl": {"path": "events.jsonl"}}]
        write_targets(*({"http": target} for target in targets.values()), **keys)

        def events(*nodes):
            """An event that a kill has made a sink take twice has the same id both times."""
            found = (event for node in nodes for event in read_lines(node.home / "events.jsonl"))
            return list({event["id"]: event for event in found}.values())

        def pollers(site):
            return {hit.headers["User-Agent"] for hit in site.hits}

        list_nodes(*nodes)
        for node in nodes:
            node.wait()
        assert "not found" in fleet("up", code=3)[0]["detail"]
        assert (states("deploy"), states("up")) == (["deployed"] * 3, ["started"] * 3)
        until(lambda: quick("/0") in {event["url"] for event in events(b)})
        b.kill()
        assert len(events(b)) < sum(30 for site in sites if Shard(2, 3).has(site.host))
        assert states("status", code=3) == states("up", code=3) == ["running", "DEAD", "running"]
        quick["/0"] = "new"
        b.start()
        b.wait()
        assert states("status", code=3)[1] == "stopped"
        assert states("up") == ["running", "started", "running"]
        until(lambda: len(events(*nodes)) > 3000, timeout=200)
        told = Counter(event["url"] for event in events(*nodes))
        assert told == dict.fromkeys(targets, 1) | {quick("/0"): 2}
        assert {len(pollers(site)) for site in sites} == {1}
        assert min(Counter(min(pollers(site)) for site in sites).values()) > 20

        # One node leaves, and only its scrapyd is killed. Then a new one joins.
        moving = [site for site in sites if pollers(site) == {"c"}]
        running = c.api.get("listjobs")["running"][0]["id"]
        c.process.kill()
        until(lambda: "Spider closed" in c.log("poll", running))
        assert ".egg/ujin" in c.log("poll", running)
        list_nodes(a, c, b)
        assert states("up", code=3) == ["waiting", "DEAD", "waiting"]
        list_nodes(a, b)
        assert states("status", code=3) == ["outdated"] * 2
        write_targets(*({"http": {"url": site("/1")}} for site in sites), **keys)
        assert states("up") == ["restarted"] * 2
        until(lambda: all(len(pollers(site)) == 2 for site in moving))
        d = stack.enter_context(Scrapyd("d", python=python))
        list_nodes(d)
        d.wait()
        assert states("deploy", "--egg", str(next(a.home.glob("eggs/*/*.egg")))) == ["deployed"]
        list_nodes(a, b, d)
        assert states("up") == ["restarted", "restarted", "started"]
        until(lambda: all("d" in pollers(site) for site in moving))
        assert states("down") == ["stopped"] * 3
        assert len(events(*nodes, d)) == 3001
        assert sum(len(pollers(site)) > 1 for site in sites) == len(moving)
        for log in Path().glob("[ad]/logs/ujin/poll/*.log"):
            assert re.findall(r"ERROR|Spider closed \(\w+", log.read_text()) == [
                "Spider closed (shutdown"
            ]

        # Extraction runs in processes of its own, which have to find the egg too.
        quick["/page"] = "<title>Title</title><p>Text"
        [item] = a.items(*a.schedule("ujin.markdown", urls=quick("/page")))
        assert item["markdown"] == "Text"


MINE = """
import scrapy
from ujin.spiders import PollSpider

class Shop(scrapy.Spider):
    name = "shop"

    async def start(self):
        for page in "12":
            yield scrapy.Request(f"{self.site}/{page}")

    def parse(self, response):
        yield {"name": response.url[-1], "price": response.text}

class Watch(PollSpider):
    name = "watch"

    def parse(self, response):
        yield {"price": response.text}

    def __init__(self, url, **arguments):
        super().__init__(start_urls=[url], **arguments)
"""


@pytest.fixture
def node():
    settings = 'ADDONS = {"ujin.Addon": 0}\nSPIDER_MODULES = ["ujin.spiders", "mine.spiders"]\n'
    write("mine/__init__.py", "")
    write("mine/settings.py", settings + "REMOTE_CONTROL_ENABLED = TELNETCONSOLE_ENABLED = False")
    write("mine/spiders.py", MINE)
    with Scrapyd("node", project="mine") as started:
        list_nodes(started, settings="mine.settings")
        started.wait()
        assert states("deploy") == ["deployed"]
        yield started


@pytest.mark.slow
def test_a_thin_egg_keeps_its_state_through_a_deploy_and_stops_cleanly(node, site, other):
    site["/"], other["/"] = "1", "ok"
    arguments = {"url": site(), "sinks": json.dumps([{"webhook": {"url": other()}}])}
    assert [item["first"] for item in node.items(*node.schedule("watch", **arguments))] == [True]
    site["/"], site["/slow"] = "2", Reply("<a href=/>.</a>", delay=100)
    fleet("deploy", "--version", "9" * 11)
    jobs = [
        node.schedule("watch", daemon="1", base="0.2", min="0.2", max="0.2", **arguments),
        node.schedule("crawl", url=site("/slow"), max_pages="5", respect_robots="false"),
        node.schedule("scrape", urls=site("/slow") + "," + other(), mode="html"),
    ]
    until(
        lambda: len(site.got("/slow")) == 2 and sum(hit.method == "POST" for hit in other.hits) == 2
    )
    for _, name in jobs:
        node.api.post("cancel", {"job": name})
    changes, pages, _ = (node.items(*one) for one in jobs)
    assert ([change["diff"]["summary"] for change in changes], pages) == (["price 1 → 2"], [])

    config = json.dumps(
        {"spider_name": "shop", "project": str(Path.cwd()), "args": {"site": other.url}}
    )
    other["/1"] = other["/2"] = "5"
    assert len(node.items(*node.schedule("ujin.spider", config=config))[0]["payload"]) == 2

    assert states("up", "--on-nodes", "none.yaml") == ["started"]
    until(lambda: len(node.api.get("listjobs")["finished"]) == 6)
    for command in (["status"], ["up", "--on-nodes", "none.yaml"]):
        assert "targets file not found: none.yaml" in fleet(*command, code=3)[0]["detail"]


def test_a_job_with_the_runner_scrapyd(node, site, serve):
    site["/1"], site["/2"] = "5", "7"
    config = {"spider_name": "shop", "args": {"site": site.url}}
    spec = {"id": "shop", "runner": "scrapyd", "source": {"spider": config}}
    spec |= {"sinks": [{"jsonl": {"path": "out.jsonl"}}], "schedule": {"base": 3600}}
    service = serve("jobs-serve", write("job.yaml", spec), UJIN_ALLOW_COMMANDS="1")
    assert len(until(lambda: read_lines("out.jsonl"), service.process.log)[0]["payload"]) == 2
    site["/1"], site["/2"] = "4", Reply(status=403)
    assert "403" in service.post("/jobs/shop/run")["error"]
    assert until(lambda: read_lines("out.jsonl")[1:])[0]["diff"]["summary"] == "1: price 5 → 4"
    assert [hit.headers["User-Agent"][:6] for hit in site.hits] == ["Scrapy"] * 4

    def error(**config):
        made = service.post("/jobs", job(part("spider", **config), runner="scrapyd"))
        return service.post(f"/jobs/{made['id']}/run")["error"]

    assert error(spider_name="none") == "the node node: spider 'none' not found"
    assert "object has no attribute 'site'" in error(spider_name="shop")
    service.post("/jobs", job(part("rss", url="http://a.test/"), runner="scrapyd"), status=400)
    node.kill()
    assert error(spider_name="shop") == "the node node: no answer: Connection refused"
    service.stop()
