"""Plugins, from a folder and from a package's entry point."""

import json
import os
from pathlib import Path

import pytest

from tests.support import job, part, read_lines, sweep, ujin, until, write, write_targets

PLUGIN = """
import json
from pathlib import Path
from ujin import HttpPollable, PollResult, register
from ujin.sinks import Rejected

VERSION = 1


@register.source("counter")
class Counter:
    def __init__(self, cfg):
        self.key, self.step = "counter", cfg["step"]

    async def poll(self, prev):
        count = (prev.payload if prev else 0) + self.step
        return PollResult(changed=True, fingerprint=count, payload=count)


@register.source("page")
def page(cfg):
    return HttpPollable(cfg["url"])


@register.transform("twice")
class Twice:
    def __init__(self, cfg):
        pass

    async def apply(self, event):
        event["version"] = VERSION
        return [event, event]


@register.sink("log")
class Log:
    def __init__(self, cfg, ctx):
        self.hub, self.calls = ctx.hub, 0

    async def emit(self, event):
        self.calls += 1
        if Path("refuse").exists():
            raise Rejected("no, thanks")
        if Path("down").exists():
            raise OSError("it is down")
        await self.hub.broadcast_event({"from": "plugin"})
        with open("log", "a") as file:
            print(json.dumps(event | {"sink": VERSION, "calls": self.calls}), file=file)
"""
HALF = "from ujin import register\nregister.sink('half')(print)\nraise SystemExit('broken')"


@pytest.fixture(autouse=True)
def folder(monkeypatch):
    monkeypatch.setenv("UJIN_PLUGINS_DIR", "plugins")
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    write("plugins/mine/__init__.py", "from . import kinds")
    write("plugins/mine/kinds.py", PLUGIN)


def test_a_reload_serves_new_jobs_and_leaves_the_others_as_they_are(serve):
    for name in ("half.py", "_helper.py", ".hidden.py", "notes.txt"):
        write(f"plugins/{name}", HALF)
    write("workflows/late.yaml", job(part("late")))
    service = serve("jobs-serve")
    assert service.get("/health")["plugins"] == {"loaded": ["mine"], "failed": ["half"]}
    sinks = service.get("/kinds")["sink"]
    assert ("log" in sinks, "half" in sinks) == (True, False)
    assert "'step'" in service.post("/jobs", job(part("counter")), status=400)["detail"]
    spec = job(part("plugin:counter", step=2), part("log"), transforms=[part("twice")])
    old = service.post("/jobs", spec)["id"]
    with service.listen("/jobs/events") as socket:
        service.post(f"/jobs/{old}/run")
        assert {"from": "plugin"} in [json.loads(socket.recv(30)) for _ in "123"]

    write("plugins/mine/kinds.py", PLUGIN.replace("VERSION = 1", "VERSION = 2"))
    write(
        "plugins/half.py",
        PLUGIN.replace('"counter"', '"late"')
        .replace('cfg["step"]', "1")
        .split('@register.source("page')[0],
    )
    assert service.post("/plugins/reload") == {"loaded": ["half", "mine"], "failed": []}
    new = service.post("/jobs", spec)["id"]
    for name in (old, new, "late"):
        assert service.post(f"/jobs/{name}/run")["changed"]
    until(lambda: len(read_lines("log")) == 6)
    seen = {
        (e["job_id"], e["payload"], e["version"], e["sink"], e["calls"]) for e in read_lines("log")
    }
    assert seen >= {(old, 2, 1, 1, 1), (old, 4, 1, 1, 4), (new, 2, 2, 2, 2)}
    assert len({event["id"] for event in read_lines("log")}) == 6


def test_a_plugin_fetches_for_a_caller_as_a_caller(serve, site):
    service = serve("jobs-serve")
    name = service.post("/jobs", job(part("page", url=site())))["id"]
    assert "loopback address" in service.post(f"/jobs/{name}/run")["error"]
    assert site.hits == []


def test_a_sink_that_fails_is_retried_and_one_that_refuses_is_parked():
    write_targets({"counter": {"step": 1, "key": "k", "sinks": ["log"]}})
    for state, backlog in (("refuse", "0 delivery(ies) pending, 1"), ("down", "1 delivery(ies)")):
        Path(state).touch()
        assert backlog in ujin("sweep", "targets.yaml", code=3).stderr
        Path(state).unlink()
    assert sweep(code=3)["k"]["payload"] == 3  # one event is still parked
    assert [event["payload"] for event in read_lines("log")] == [2, 3]


def test_an_installed_package_registers_through_an_entry_point(monkeypatch):
    monkeypatch.delenv("UJIN_PLUGINS_DIR")
    monkeypatch.setenv("PYTHONPATH", str(Path("plugins").resolve()))
    write("plugins/mine-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: mine\nVersion: 1")
    write("plugins/mine-1.dist-info/entry_points.txt", "[ujin.plugins]\nours = mine\nbad = nope")
    write_targets({"counter": {"step": 5}})
    assert sweep()["counter"]["payload"] == 5
    assert (
        "No module named 'nope'"
        in ujin("doctor", env=os.environ | {"UJIN_BROWSER_ENABLED": "0"}).stdout
    )
