"""`ujin prune`, and the marking of removed targets on which it relies."""

from pathlib import Path

import pytest

from tests.support import Reply, job, part, sweep, ujin, until, write, write_targets
from tests.unit.test_prune import load, prune, prune_all, sql


def targets(site, *keys, **more):
    return [{"api": {"url": site(f"/{key}"), "key": key} | more} for key in keys]


def test_only_a_target_that_its_own_file_dropped_long_ago_goes(site, other):
    site["*"], other["*"] = [{"id": 1}, {"id": 2}], Reply(status=503)
    dedupe = {"transforms": [{"dedupe": {"key": "id"}}]}
    waiting = targets(site, "waiting", sinks=[{"webhook": {"url": other()}}])
    write_targets(*targets(site, "live", "back"), *targets(site, "gone", **dedupe), *waiting)
    sweep(code=3)
    load(write("other.yaml", {"targets": targets(site, "theirs")}))
    for keys in (["live"], ["live", "back"]):
        load(write_targets(*targets(site, *keys)))
    assert prune() == {}
    assert prune_all() == {"targets": 1}
    assert sql("SELECT key FROM targets ORDER BY key") == ["back", "live", "theirs", "waiting"]
    left = [
        sql(f"SELECT count(*) FROM {t}")[0] for t in ("baselines", "snapshots", "seen", "outbox")
    ]
    assert left == [3, 3, 0, 1]
    assert {row["outcome"] for row in sweep(code=3).values()} == {"unchanged"}


def test_a_running_service_goes_on_with_its_stored_and_filed_targets(site, serve, loopback):
    site["*"] = {"n": 1}
    service = serve("api", write_targets(*targets(site, "live", "gone")))
    service.post("/targets", {"kind": "api", "config": {"url": site("/own"), "key": "stored"}})
    service.post("/sweep")
    write_targets(*targets(site, "live"))
    until(lambda: sql("SELECT key FROM targets WHERE removed_at") == ["gone"])
    assert prune_all() == {"targets": 1}
    assert sql("SELECT key FROM targets ORDER BY key") == ["live", "stored"]
    site["*"] = {"n": 2}
    service.post("/sweep")
    assert sql("SELECT changes FROM targets") == [2, 2]
    service.stop()


def test_jobs_that_fail_to_load_or_are_another_files_stay(site, serve, loopback):
    def spec(name, path=""):
        return job(part("api", url=site(f"/{name}{path}")), id=name)

    def keys(table="targets", column="key"):
        return sorted(sql(f"SELECT {column} FROM {table}", db="ujin-jobs.db"))

    def restart():
        serve("jobs-serve", "mine.yaml").stop()

    site["*"] = {"n": 1}
    write("theirs.yaml", {"jobs": [spec("theirs"), spec("both")]})
    write("mine.yaml", {"jobs": [spec(name) for name in ("paused", "gone", "both", "edited")]})
    write("workflows/flow.yaml", spec("flow"))
    serve("jobs-serve", "theirs.yaml").stop()
    service = serve("jobs-serve", "mine.yaml")
    service.post("/jobs?id=stored", job(part("api", url=site())))
    for name in ("paused", "gone", "edited"):
        service.post(f"/jobs/{name}/run")
    service.stop()
    everything = keys()

    write("mine.yaml", "jobs: [")
    Path("workflows").rename("unmounted")
    restart()
    assert (prune_all(), keys()) == ({}, everything)

    write("mine.yaml", {"jobs": [spec("paused"), spec("edited", "/new")]})
    write("workflows/flow.yaml", {"source": {"kind": "no-such-plugin"}})
    service = serve("jobs-serve", "mine.yaml")
    assert prune_all() == {"targets": 1}
    service.post("/jobs/edited/run")
    assert prune_all() == {"targets": 1}
    assert keys() == [key for key in everything if key != "gone"]
    assert keys("runs", "job") == keys("results", "job") == ["edited", "edited", "paused"]
    service.stop()


@pytest.mark.parametrize("args", [("--older-than", "30"), ("--older-than", "6m"), ("jobs",)])
def test_what_could_be_a_slip_is_refused(args):
    assert "Invalid value" in ujin("prune", *args, code=2).stderr
