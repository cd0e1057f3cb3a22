"""The dashboard's front page, which lists every job."""

import math
from functools import partial
from typing import Any

from fastapi import APIRouter, Request, Response

from ujin.config.secrets import hide_in_urls
from ujin.engine.catalog import Catalog
from ujin.engine.history.why import next_poll
from ujin.engine.job_index import JobIndex, JobSelection, JobState
from ujin.engine.target import Target
from ujin.store import History, Snapshots
from ujin.store.backlog import Backlog
from ujin.web.ui.listings import Tag, paged
from ujin.web.ui.pages import PageNumber, Search, render

_RECENT_RUNS = 24


def add_routes(router: APIRouter, catalog: Catalog, index: JobIndex) -> None:
    database = catalog.resources.database
    history, snapshots, backlog = History(database), Snapshots(database), Backlog(database)

    def stored_details(target: Target, selection: JobSelection) -> dict[str, Any]:
        latest = snapshots.changes(target.id, 1, minor=False)
        diff = latest[0]["diff"] if latest else None
        is_failing = target.key in selection.states["failing"]
        # A new address resets a job's counters, but not its history.
        changed_at = target.changed_at if target.changes > 1 else snapshots.last_alert(target.id)
        return {
            "changed_at": changed_at,
            "runs": history.runs(target.key, _RECENT_RUNS)[::-1],
            "summary": diff and diff["summary"],
            "unread": selection.changed.get(target.key),
            "undelivered": backlog.undelivered(target.id) if is_failing else [],
        }

    @router.get("")
    async def overview(
        request: Request,
        show: JobState | None = None,
        tag: Tag = "",
        q: Search = "",
        page: PageNumber = 1,
    ) -> Response:
        selection = await index.select(tag)
        targets, pager = await paged(partial(index.page, selection, show, q), page)
        jobs = [job_details(catalog, target) for target in targets]
        await catalog.poller.target_set.save()
        stored = await database.run(lambda: [stored_details(one, selection) for one in targets])
        tally: dict[str, int] = {state: len(names) for state, names in selection.states.items()}
        return render(
            request,
            "overview",
            jobs=[job | more for job, more in zip(jobs, stored, strict=True)],
            tally=tally | {"jobs": len(selection.jobs)},
            has_jobs=bool(catalog.definitions),
            unloaded=catalog.unloaded(),
            tags=index.tags,
            tag=tag,
            show=show,
            q=q,
            **pager,
        )


def job_details(catalog: Catalog, target: Target) -> dict[str, Any]:
    enabled, definition = catalog.is_enabled(target.key), catalog.get(target.key)
    kind = getattr(target.job.source, "kind", "plugin")
    is_timed = enabled and target.next_due < math.inf
    wait = catalog.resources.limiter.held_for(target.job.host) if target.job.host else 0
    held_until = catalog.poller.clock() + wait if wait else 0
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
        "tags": target.job.tags,
        "enabled": enabled,
        "state": (outcome or "new") if enabled else disabled_state,
        "error": target.error if target.breaker.failures else None,
        "warning": target.skipped or (None if target.breaker.failures else target.error),
        "changed_at": target.changed_at if target.changes > 1 else None,
        "polled_at": target.polled_at,
        "next_due": next_poll(target.next_due, held_until, target.job.schedule)
        if is_timed
        else None,
        "is_held": bool(wait),
        "is_polling": catalog.poller.is_polling(target),
    }
