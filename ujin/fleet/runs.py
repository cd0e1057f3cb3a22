"""Runs a spider once on a scrapyd node, from scheduling it to fetching its items."""

import asyncio
import uuid
from collections.abc import Mapping
from contextlib import suppress
from random import random

from ujin.errors import ConfigError, PollError
from ujin.fleet.logs import LOG_SETTINGS, errors_in, finish_reason
from ujin.fleet.nodes import Node, NodeError, on_each, read_nodes
from ujin.utils.threads import block, compute

_SETTINGS = [*LOG_SETTINGS, "HTTPCACHE_ENABLED=0", "FEED_EXPORT_ENCODING=utf-8"]
_SETTINGS += ["UJIN_INCREMENTAL=pages"]  # with the add-on: conditional requests, and every item
_RESERVED_ARGS = ("project", "spider", "spider_name", "jobid", "priority", "setting")
_POLL_SECS = 1.0


async def run_on_a_node(
    spider: str,
    args: Mapping[str, str],
    *,
    project: str | None,
    node_name: str | None,
    seconds: float,
    most_bytes: int,
) -> tuple[bytes, list[str]]:
    """Run a spider on the least busy node, and return its items as JSON lines, and its errors."""
    for name in args.keys() & _RESERVED_ARGS:
        raise ConfigError(f"scrapyd keeps the argument {name!r} for itself")
    node, job = await block(_least_busy, project, node_name), f"ujin-{uuid.uuid4().hex}"
    form = {**args, "spider": spider, "jobid": job, "setting": _SETTINGS}
    try:
        try:
            async with asyncio.timeout(seconds):
                await block(node.post, "schedule", form)
                await _wait_for_end(node, job)
        except (TimeoutError, asyncio.CancelledError):
            cancel = {"job": job, "signal": "KILL"}  # a stuck job would ignore a softer signal
            with suppress(NodeError, TimeoutError):
                await asyncio.wait_for(block(node.post, "cancel", cancel), 2)
            raise
        log = await _output(node, "logs", spider, f"{job}.log", most_bytes)
        errors, reason = await compute(errors_in, log), await compute(finish_reason, log)
        if reason is None:
            raise NodeError(next(reversed(errors), "the spider ended before it had finished"))
        errors += [f"it stopped early ({reason})"] * (reason != "finished")
        return await _output(node, "items", spider, f"{job}.jl", most_bytes), errors[:1000]
    except TimeoutError:
        raise PollError(f"the node {node.name}: timed out after {seconds:g} s") from None
    except NodeError as error:
        raise PollError(f"the node {node.name}: {error}") from None


def _least_busy(project: str | None, name: str | None) -> Node:
    known = read_nodes(project)
    if not (nodes := [node for node in known if name in (None, node.name)]):
        names = ", ".join(node.name for node in known)
        raise ConfigError(f"scrapy.cfg has no node {name!r}; it has {names}")
    answers = on_each(nodes, lambda node: node.get("daemonstatus"))
    # Break ties at random, or runs that fall due together would all pick the same idle node.
    loads = {
        node: answer["running"] + answer["pending"] + random()
        for node, answer in answers.items()
        if not isinstance(answer, NodeError)
    }
    if not loads:
        raise PollError("; ".join(f"the node {n.name}: {error}" for n, error in answers.items()))
    return min(loads, key=loads.__getitem__)


async def _wait_for_end(node: Node, job: str) -> None:
    while True:
        await asyncio.sleep(_POLL_SECS)
        try:
            state = (await block(lambda: node.get("status", job=job)))["currstate"]
        except NodeError as error:
            if error.status is None:
                continue  # scrapyd answers nothing while it takes a deploy
            raise
        if state == "finished":
            return
        if state is None:
            raise NodeError("it no longer knows the job, as after a restart")


async def _output(node: Node, folder: str, spider: str, file: str, limit: int) -> bytes:
    try:
        return await block(node.output, folder, spider, file, limit)
    except NodeError as error:
        if error.status != 404:
            raise
        causes = f"it needs a local {folder}_dir and a high jobs_to_keep"
        causes += ", or the spider did not start"
        raise NodeError(f"it has no {folder} of the job: {causes}") from None
