"""The dashboard's front page, which lists every job."""

import math
from typing import Any

from fastapi import APIRouter, Request, Response

from ujin.config.secrets import hide_in_urls
from ujin.engine.catalog import Catalog
from ujin.engine.job_index import JobIndex
from ujin.engine.target import Target
from ujin.store import History, Snapshots
from ujin.web.ui.pages import ROWS, PageNumber, Search, render

_RECENT_RUNS = 24


def add_routes(router: APIRouter, catalog: Catalog) -> None:
    index, database = JobIndex(catalog), catalog.resources.database
    history, snapshots = History(database), Snapshots(database)

    def recent_history(target: Target) -> dict[str, Any]:
        latest = snapshots.changes(target.id, 1, minor=False)
        diff = latest[0]["diff"] if latest else None
        return {
            "runs": history.runs(target.key, _RECENT_RUNS)[::-1],
            "summary": diff and diff["summary"],
        }

    @router.get("")
    async def overview(request: Request, q: Search = "", page: PageNumber = 1) -> Response:
        targets, tally = await index.page(q, (page - 1) * ROWS, ROWS + 1)
        jobs = [job_details(catalog, target) for target in targets[:ROWS]]
        await catalog.poller.target_set.save()
        histories = await database.run(
            lambda: [recent_history(target) for target in targets[:ROWS]]
        )
        return render(
            request,
            "overview",
            jobs=[job | more for job, more in zip(jobs, histories, strict=True)],
            tally=tally,
            unloaded=catalog.unloaded(),
            q=q,
            page=page,
            has_more=len(targets) > ROWS,
        )


def job_details(catalog: Catalog, target: Target) -> dict[str, Any]:
    enabled, definition = catalog.is_enabled(target.key), catalog.get(target.key)
    kind = getattr(target.job.source, "kind", "plugin")
    is_timed = enabled and target.next_due < math.inf
    # A watchlist with no cron schedule is stored as paused, but is meant to be run by hand.
    disabled_state = (
        "manual" if kind == "watchlist" and target.job.schedule.mode != "cron" else "paused"
    )
    outcome = "watching" if target.outcome == "changed" and target.changes == 1 else target.outcome
    return {
        "id": target.key,
        "name": definition.name,
        "kind": kind,
        "url": target.job.url and hide_in_urls(target.job.url),
        "enabled": enabled,
        "state": (outcome or "new") if enabled else disabled_state,
        "error": target.error if target.breaker.failures else None,
        "warning": target.skipped or (None if target.breaker.failures else target.error),
        "changed_at": target.changed_at if target.changes > 1 else None,
        "polled_at": target.polled_at,
        "next_due": target.next_due if is_timed else None,
        "is_polling": catalog.poller.is_polling(target),
    }
