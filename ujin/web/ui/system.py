"""The dashboard's pages for hosts, with their learned pace, and for undelivered events."""

import time

from fastapi import APIRouter, Request, Response

from ujin.adapt import derive_signals
from ujin.engine.catalog import Catalog
from ujin.store import Outbox
from ujin.store.backlog import Backlog
from ujin.utils.threads import compute
from ujin.web.signin import UI
from ujin.web.ui.pages import ROWS, PageNumber, Search, render, see


def add_routes(router: APIRouter, catalog: Catalog) -> None:
    resources, outbox = catalog.resources, Outbox(catalog.resources.database)
    database, sites = resources.database, resources.sites

    @router.get("/hosts")
    async def hosts(request: Request, q: Search = "", page: PageNumber = 1) -> Response:
        now = time.time()

        def listing() -> list[object]:
            records = (sites.get(name) for name in sites.hosts() if q.strip().lower() in name)
            worst = sorted(records, key=lambda r: (r.held_until < now, r.health, -r.interval))
            shown = worst[(page - 1) * ROWS :][: ROWS + 1]
            return [(record, derive_signals(record, now=now)) for record in shown]

        if not catalog.polls_all:
            await database.run(sites.refresh)
        rows = await compute(listing)
        paging = {"q": q, "page": page, "has_more": len(rows) > ROWS}
        max_concurrency = resources.limiter.max_concurrency
        return render(request, "hosts", hosts=rows[:ROWS], at_once=max_concurrency, **paging)

    @router.get("/outbox")
    async def waiting(request: Request, page: PageNumber = 1) -> Response:
        pending, parked = await database.run(outbox.counts)
        entries = await database.run(outbox.listing, ROWS, (page - 1) * ROWS)
        for entry in entries:
            definition = catalog.definitions.get(entry["job_id"])
            entry["job"] = definition and definition.name
        paging = {"page": page, "has_more": pending + parked > page * ROWS}
        return render(request, "outbox", entries=entries, pending=pending, parked=parked, **paging)

    @router.post("/outbox")
    async def retry() -> Response:
        await database.run(Backlog(database).retry)
        await catalog.poller.deliver(1.0)
        return see(f"{UI}/outbox")
