"""The dashboard's pages for hosts, with their learned pace, and for undelivered events."""

import time
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

from fastapi import APIRouter, Request, Response

from ujin.adapt import derive_signals
from ujin.adapt.hosts import DENIALS, HostRecord
from ujin.diff.report import clip
from ujin.engine.catalog import Catalog
from ujin.engine.target import Target
from ujin.errors import ConfigError
from ujin.store import Outbox, SiteStore
from ujin.store.backlog import Backlog
from ujin.store.outbox import is_notice
from ujin.utils.threads import compute
from ujin.web.ui.listings import paged, pressed, slices_of
from ujin.web.ui.pages import ROWS, Form, PageNumber, Search, counted, done, here, render, see

#: The states of a host, the worst first.
_HOST_STATES = ("cooling", "refusing", "failing", "slowed", "healthy")
#: "Drop the parked" names each event, so that it drops none that was parked after it was drawn.
_DROPPED_AT_ONCE = 2000
_NOTICES = {
    "failing": "A notice that it is failing",
    "recovered": "A notice that it has recovered",
    "undelivered": "A notice that another sink is stuck",
}


def add_routes(router: APIRouter, catalog: Catalog) -> None:
    resources = catalog.resources
    database, backlog = resources.database, Backlog(resources.database)

    @router.get("/hosts")
    async def hosts(request: Request, q: Search = "", page: PageNumber = 1) -> Response:
        targets = [target for target in await catalog.targets() if target.polls]
        running = [target for target in targets if catalog.is_enabled(target.key)]
        listing = await compute(_hosts, resources.sites, running, q.strip().lower())
        rows, pager = await paged(slices_of(listing), page)
        at_once = resources.limiter.max_concurrency
        return render(request, "hosts", **pager, hosts=rows, at_once=at_once, q=q)

    # An event may be large, and an open page asks for it every few seconds.
    summary = lru_cache(4 * ROWS)(lambda seq: _summary(backlog.event(seq)))

    @router.get("/outbox")
    async def waiting(request: Request, page: PageNumber = 1) -> Response:
        pending, parked = await database.run(Outbox(database).counts)
        entries, pager = await paged(partial(database.run, backlog.page), page)
        summaries = await compute(lambda: [summary(entry["seq"]) for entry in entries])
        for entry, text in zip(entries, summaries, strict=True):
            definition = catalog.definitions.get(entry["job_id"])
            entry |= {"job": definition and definition.name, "summary": text}
        droppable = await database.run(backlog.parked, _DROPPED_AT_ONCE)
        counts = {"pending": pending, "parked": parked, "droppable": droppable}
        return render(request, "outbox", **pager, **counts, entries=entries)

    @router.post("/outbox")
    async def act(request: Request, form: Form) -> Response:
        match pressed(form):
            case "retry" | "", rows:
                await database.run(backlog.retry, rows or None)
                await catalog.poller.deliver(1.0)
                return see(here(request))
            case "drop", rows:
                dropped = await database.run(backlog.drop, rows[:_DROPPED_AT_ONCE])
                return done(request, f"Dropped {counted(dropped, 'event')}.")
        raise ConfigError("there is no such action")


def _hosts(sites: SiteStore, targets: Sequence[Target], search: str) -> list[dict[str, Any]]:
    """Return each host whose name has `search`, with its state, the worst first."""
    watches = Counter(target.job.host for target in targets)
    failing = Counter(target.job.host for target in targets if target.misses)
    now, rows = time.time(), list[dict[str, Any]]()
    for record in (sites.get(name) for name in sites.hosts() if search in name):
        advice, host = derive_signals(record, now=now), record.host
        state = "cooling" if advice.should_cooldown else _state_of(record)
        # A wall may come with a 200, and a missing page with a 404. Only the watches see those.
        if state == "healthy" and 0 < failing[host] == watches[host]:
            state = "failing"
        counts = {"watches": watches[host], "failing": failing[host]}
        rows.append({"record": record, "advice": advice, "state": state} | counts)
    return sorted(rows, key=lambda row: (_HOST_STATES.index(row["state"]), row["record"].health))


def _state_of(host: HostRecord) -> str:
    # `health` is an average, which takes days to fall for a host that is polled once a day.
    if host.last_status in DENIALS:
        return "refusing"
    if host.health < 0.5 or (host.last_seen and not 0 < host.last_status < 500):
        return "failing"
    return "slowed" if max(host.interval, host.crawl_delay) >= 0.1 else "healthy"


def _summary(event: dict[str, Any]) -> str:
    """Say in one line what an event tells. A transform may have given it any shape."""
    if is_notice(event):
        return _NOTICES.get(event["event"], "Several notices")
    if event.get("event") == "digest" and "payload" not in event:
        return f"A digest of {counted(len(event.get('changes', ())), 'changed watch')}"
    diff = event.get("matched") or event.get("diff")
    text = event.get("message") or (diff.get("summary") if isinstance(diff, dict) else None)
    return clip(text, 160) if text else "Its first poll" if event.get("first") else "An event"
