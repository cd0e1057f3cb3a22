"""Keeps one polling daemon on each node. All that it knows, it reads from the ids of their jobs."""

import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from ujin.fleet.logs import LOG_SETTINGS, errors_in
from ujin.fleet.nodes import Node, NodeError, Report, on_each, reports
from ujin.fleet.shard import Shard
from ujin.values import short_hash

_SPIDER = "poll"
_ID = re.compile(r"shard-(\d+)-of-(\d+)-(\w+)-\d+")
_STOP_SECS = 30


class Daemon(NamedTuple):
    id: str
    state: str
    shard: Shard
    #: A hash of its arguments and of the egg's version.
    terms: str
    since: str | None


def daemons_on(node: Node) -> list[Daemon]:
    """Those that have ended come first, the oldest first."""
    listed = node.get("listjobs")
    return [
        Daemon(job["id"], state, Shard(int(id[1]), int(id[2])), id[3], job.get("start_time"))
        for state in ("finished", "running", "pending")
        for job in sorted(listed.get(state, ()), key=lambda job: job.get("start_time", ""))
        if (id := _ID.fullmatch(job["id"]))
    ]


def shards_of(nodes: Sequence[Node]) -> dict[Node, Shard]:
    return {node: Shard(number, len(nodes)) for number, node in enumerate(nodes, 1)}


def up(nodes: Sequence[Node], arguments: Mapping[str, str], *, quiet: bool) -> dict[Node, Report]:
    """First every daemon that is out of date stops, so that no two nodes poll one host."""
    shards = shards_of(nodes)

    def clear(node: Node) -> tuple[str, list[Daemon], Daemon | None]:
        known, versions = daemons_on(node), node.get("listversions")["versions"]
        terms = short_hash(str(shards[node]), arguments, versions[-1:])[:10]
        kept = next((one for one in _alive(known) if one.terms == terms), None)
        _stop(node, [one for one in _alive(known) if one is not kept])
        return terms, known, kept

    cleared = on_each(nodes, clear)
    lists = [found[1] for found in cleared.values() if not isinstance(found, NodeError)]
    has_grown = any(one.shard.total != len(nodes) for known in lists for one in known)

    def start(node: Node) -> Report:
        if isinstance(found := cleared[node], NodeError):
            raise found
        (terms, known, kept), shard = found, shards[node]
        if kept:
            return Report(kept.state, "as it was")
        # A node that has had a shard can tell by itself that hosts have moved. A new one cannot.
        is_quiet = quiet or (has_grown and not known)
        job = f"shard-{shard.number}-of-{shard.total}-{terms}-{time.time_ns() // 10**6}"
        form: dict[str, Any] = {"spider": _SPIDER, "jobid": job, "setting": LOG_SETTINGS}
        form |= {"daemon": "1", "shard": str(shard), "quiet_first": str(int(is_quiet))}
        node.post("schedule", form | dict(arguments))
        return Report("restarted" if _alive(known) else "started")

    return reports(nodes, start)


def down(nodes: Sequence[Node]) -> dict[Node, Report]:
    def stop(node: Node) -> Report:
        _stop(node, alive := _alive(daemons_on(node)))
        return Report("stopped", "" if alive else "as it was")

    return reports(nodes, stop)


def status(nodes: Sequence[Node]) -> dict[Node, Report]:
    shards = shards_of(nodes)

    def look(node: Node) -> Report:
        known = daemons_on(node)
        if not (alive := _alive(known)):
            return Report("stopped", _last_words(node, known[-1]) if known else "", ok=False)
        if [one.shard for one in alive] != [shards[node]]:
            has = " and ".join(str(one.shard) for one in alive)
            return Report("outdated", f"it has {has}; run `ujin fleet up`", ok=False)
        since = alive[0].since
        return Report(alive[0].state, f"since {since[:19]}" if since else "")

    return reports(nodes, look)


def _alive(daemons: Sequence[Daemon]) -> list[Daemon]:
    return [one for one in daemons if one.state != "finished"]


def _stop(node: Node, daemons: Sequence[Daemon]) -> None:
    """Asked once, a daemon saves its state. One that is killed loses no event either."""
    ids = {one.id for one in daemons}
    for signal in ("INT", "KILL"):
        for job in ids:
            node.post("cancel", {"job": job, "signal": signal})
        deadline = time.monotonic() + _STOP_SECS
        while ids and time.monotonic() < deadline:
            time.sleep(0.1)
            ids &= {one.id for one in _alive(daemons_on(node))}
    if ids:
        raise NodeError(f"the job {min(ids)} does not stop", 200)


def _last_words(node: Node, daemon: Daemon) -> str:
    with suppress(NodeError):
        for error in reversed(errors_in(node.output("logs", _SPIDER, f"{daemon.id}.log", -50_000))):
            return error
    return ""
