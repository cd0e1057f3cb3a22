"""Keeps one polling daemon on each node. The only state is in the ids of the scrapyd jobs."""

import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from ujin.fleet.logs import LOG_SETTINGS, errors_in, finish_reason
from ujin.fleet.nodes import Node, NodeError, NodeReport, failure, on_each, reports
from ujin.fleet.shard import Shard
from ujin.utils.values import short_hash

T = TypeVar("T")

_SPIDER = "poll"
_ID = re.compile(r"shard-(\d+)-of-(\d+)-(\w+)-\d+")
_STOP_SECS = 30


class Daemon(NamedTuple):
    """A scrapyd job that polls one shard."""

    id: str
    state: str
    shard: Shard
    #: A hash of the daemon's shard, its arguments and the egg's version.
    config_hash: str
    since: str | None


def daemons_on(node: Node) -> list[Daemon]:
    """Return a node's daemons: finished, then running, then pending, each oldest first."""
    listed = node.get("listjobs")
    return [
        Daemon(job["id"], state, Shard(int(id[1]), int(id[2])), id[3], job.get("start_time"))
        for state in ("finished", "running", "pending")
        for job in sorted(listed.get(state, ()), key=lambda job: job.get("start_time", ""))
        if (id := _ID.fullmatch(job["id"]))
    ]


def shards_of(nodes: Sequence[Node]) -> dict[Node, Shard]:
    return {node: Shard(number, len(nodes)) for number, node in enumerate(nodes, 1)}


def up(
    nodes: Sequence[Node], arguments: Mapping[str, str], *, quiet: bool
) -> dict[Node, NodeReport]:
    """Start a daemon on each node. Outdated ones stop first, so no two nodes poll one host."""
    shards, listed = shards_of(nodes), on_each(nodes, daemons_on)
    known = {node: jobs for node, jobs in listed.items() if not isinstance(jobs, NodeError)}
    has_moved = any(one.shard != shards[node] for node in known for one in known[node])
    is_moving = any(one.shard != shards[node] for node in known for one in _alive(known[node]))
    if is_moving and len(known) < len(nodes):  # a silent node may still poll its old shard
        wait = NodeReport("waiting", "shards move only while every node answers", ok=False)
        return {n: failure(e) if isinstance(e, NodeError) else wait for n, e in listed.items()}

    def stop_outdated(node: Node) -> tuple[str, Daemon | None]:
        alive, versions = _alive(_unless_failed(listed[node])), node.get("listversions")["versions"]
        config_hash = short_hash(str(shards[node]), arguments, versions[-1:])[:10]
        kept = next((one for one in alive if one.config_hash == config_hash), None)
        _stop(node, [one for one in alive if one is not kept])
        return config_hash, kept

    def start(node: Node) -> NodeReport:
        config_hash, kept = _unless_failed(stopped[node])
        shard, before = shards[node], known[node]
        if kept:
            return NodeReport(kept.state, "as it was")
        job = f"shard-{shard.number}-of-{shard.total}-{config_hash}-{time.time_ns() // 10**6}"
        form: dict[str, Any] = {"spider": _SPIDER, "jobid": job, "setting": LOG_SETTINGS}
        # A node that has had a shard can tell that hosts have moved, but a new one must be told.
        form |= {"daemon": True, "shard": str(shard), "quiet_first": quiet, "joined": has_moved}
        node.post("schedule", form | dict(arguments))
        is_rerun = before and before[-1].config_hash == config_hash
        if is_rerun and (error := _last_error(node, before[-1])):
            return NodeReport("restarted", f"its last run failed: {error}", ok=False)
        return NodeReport("restarted" if _alive(before) else "started")

    stopped = on_each(nodes, stop_outdated)
    return reports(nodes, start)


def _unless_failed(outcome: T | NodeError) -> T:
    if isinstance(outcome, NodeError):
        raise outcome
    return outcome


def down(nodes: Sequence[Node]) -> dict[Node, NodeReport]:
    def stop(node: Node) -> NodeReport:
        _stop(node, alive := _alive(daemons_on(node)))
        return NodeReport("stopped", "" if alive else "as it was")

    return reports(nodes, stop)


def status(nodes: Sequence[Node]) -> dict[Node, NodeReport]:
    shards = shards_of(nodes)

    def check(node: Node) -> NodeReport:
        known = daemons_on(node)
        if not (alive := _alive(known)):
            return NodeReport("stopped", _last_error(node, known[-1]) if known else "", ok=False)
        if [one.shard for one in alive] != [shards[node]]:
            has = " and ".join(str(one.shard) for one in alive)
            return NodeReport("outdated", f"it has {has}; run `ujin fleet up`", ok=False)
        since = alive[0].since
        return NodeReport(alive[0].state, f"since {since[:19]}" if since else "")

    return reports(nodes, check)


def _alive(daemons: Sequence[Daemon]) -> list[Daemon]:
    return [one for one in daemons if one.state != "finished"]


def _stop(node: Node, daemons: Sequence[Daemon]) -> None:
    """Interrupt daemons so that they save their state, then kill them, which loses no event."""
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


def _last_error(node: Node, daemon: Daemon) -> str:
    """Return the last error of a daemon that has failed, or "" for any other."""
    with suppress(NodeError):
        log = node.end_of_log(_SPIDER, daemon.id)
        if finish_reason(log) == "failed":
            return next(reversed(errors_in(log)), "")
    return ""
