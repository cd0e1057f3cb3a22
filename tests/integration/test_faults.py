"""No event is lost, and no poll is held up, whatever goes wrong around a job."""

import base64
import re
import resource
import socket
import time
from pathlib import Path
from random import Random

import pytest
from websockets.exceptions import ConnectionClosed

from tests.support import (
    Reply,
    feed,
    free_port,
    job,
    part,
    read_lines,
    sweep,
    ujin,
    until,
    write,
    write_targets,
)
from ujin.store import Database, Outbox

QUICK = {"base": 0.01, "max": 0.01}


def test_every_entry_arrives_through_kills_and_a_failing_webhook(serve, site, other):
    rng, coin, entries, offered, accepted = Random(7), Random(8), [], [], []

    def growing(hit):
        entries[:0] = [f"n{len(entries) + n}" for n in range(rng.randint(0, 2))]
        return feed(*entries)

    def flaky(hit):
        offered.append(hit.json())
        if coin.random() < 0.5:
            return Reply(status=503)
        accepted.append(hit.json())
        return "ok"

    site["/"], other["/"] = growing, flaky
    sinks = [
        part("webhook", url=other(), backoff_secs=0.01, backoff_max_secs=0.02),
        part("jsonl", path="out"),
        part("csv", path="out.csv", path_in_event="payload.new_items", columns=["title"]),
        part("sqlite"),
    ]
    steps = [part("dedupe", key="id"), part("flatten", path="payload.new_items")]
    spec = job(part("rss", url=site()), *sinks, transforms=steps, enabled=True, schedule=QUICK)
    write("workflows/news.yaml", spec)
    for pause in [coin.random() / 20 for _ in range(8)]:
        service, enough = serve("jobs-serve", "--rate", 1000), len(entries) + 5
        until(lambda enough=enough: len(entries) >= enough, service.process.log)
        time.sleep(pause)
        service.process.kill()
        service.process.wait()
    site["/"] = lambda hit: feed(*entries)
    service, polled = serve("jobs-serve", "--rate", 1000), len(site.hits)
    until(lambda: len(site.hits) > polled + 2 and not service.get("/outbox"))

    def ids(events):
        return sorted((event["payload"]["new_items"]["title"], event["id"]) for event in events)

    lines = ids(read_lines("out"))
    assert [title for title, _ in lines] == sorted(entries)
    assert set(lines) == set(ids(accepted)) == set(ids(offered))
    assert lines == ids(service.get("/jobs/news/events?limit=10000"))
    assert sorted(Path("out.csv").read_text().split()[1:]) == sorted(entries)


def megabytes(process):
    return (
        int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1024
    )


@pytest.mark.slow
def test_a_dead_webhook_and_a_client_that_never_reads_cost_no_polls_and_no_memory(
    serve, site, other
):
    noise = base64.b64encode(Random(1).randbytes(150_000)).decode()
    site["/"], other["/"] = lambda hit: {"n": len(site.hits), "noise": noise}, Reply(delay=600)
    hooks = [
        part("webhook", url=url, timeout_secs=600)
        for url in (other(), f"http://127.0.0.1:{free_port()}")
    ]
    write("workflows/a.yaml", job(part("api", url=site()), part("ws"), *hooks, schedule=QUICK))
    service = serve("jobs-serve", "--rate", 1000)
    line = socket.create_connection(("127.0.0.1", service.port))
    with service.listen("/jobs/events", sock=line, max_queue=1, ping_interval=None) as deaf:
        service.post("/jobs/a/resume")
        until(lambda: len(site.hits) > 150)
        before = megabytes(service.process)
        until(lambda: len(site.hits) > 450)  # which is 60 MB more for each sink
        assert megabytes(service.process) - before < 20
        with pytest.raises(ConnectionClosed) as caught:
            list(map(deaf.recv, [30] * 450))
    # On a slow machine, the pings that it never answers have it closed first.
    assert caught.value.rcvd.code == 1013 or "keepalive" in caught.value.rcvd.reason
    assert len(other.hits) == 1
    assert len(service.get("/outbox?limit=10000")) > 890


def test_a_full_disk_is_named_and_loses_nothing(site):
    """The limit on the size of files stands in for a disk, which a test cannot fill."""

    def nearly_full():
        resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))

    site["/hook"], site["/"] = Reply(status=503), "small"
    write_targets({"site": {"url": site()}}, sinks=[part("webhook", url=site("/hook"))])
    sweep(code=3)
    site["/"] = large = base64.b64encode(Random(1).randbytes(500_000)).decode()
    assert (
        "the disk may be full"
        in ujin("sweep", "targets.yaml", code=3, preexec_fn=nearly_full).stdout
    )
    site["/hook"] = "ok"
    assert sweep()[site()]["changed"]
    assert [hit.json()["payload"]["text"] for hit in site.got("/hook")[-2:]] == ["small", large]


def test_a_full_disk_under_a_file_sink_keeps_the_event():
    write_targets({"command": {"argv": ["true"]}}, sinks=[part("jsonl", path="/dev/full")])
    assert "No space left on device" in ujin("sweep", "targets.yaml", code=3).stderr
    assert Outbox(Database("targets.db")).counts() == (1, 0)


def test_a_service_outlives_a_full_disk(serve, site, loopback):
    site["/"], service = "a", serve("jobs-serve")
    spec = job(part("site", url=site()), part("sqlite"))
    name = service.post("/jobs", spec)["id"]
    limits = resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (20_000, limits[1]))
    assert "disk may be full" in service.post("/jobs", spec, status=503)["detail"]
    assert "disk may be full" in service.post(f"/jobs/{name}/run")["error"]
    resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, limits)
    assert service.post(f"/jobs/{name}/run")["changed"]
    assert len(until(lambda: service.get(f"/jobs/{name}/events"))) == len(service.get("/jobs")) == 1
    assert [run["ok"] for run in service.get(f"/jobs/{name}/runs")] == [True, False]
    service.stop()
