"""The routes for a job's history, and the route that previews what a `site` job would compare."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from fastapi import APIRouter, Request, Response

from ujin.config.secrets import hide_in_urls
from ujin.engine.catalog import Catalog
from ujin.engine.history import atom, dismissing, preview, why
from ujin.errors import PollError
from ujin.handlers.callers import CallerRules
from ujin.handlers.guard import EgressRefused
from ujin.poll.site import SitePollable
from ujin.scrape import ScrapeError
from ujin.session.resources import Resources
from ujin.store import Dismissals, History, Snapshots
from ujin.utils.threads import block, compute
from ujin.web import models
from ujin.web.app import Json
from ujin.web.monitoring import Limit


def history_routes(catalog: Catalog) -> APIRouter:
    router, database = APIRouter(prefix="/jobs/{id:path}"), catalog.resources.database
    history, snapshots = History(database), Snapshots(database)
    target_set, options = catalog.poller.target_set, catalog.resources.options

    async def listing(read: Callable[[str, int], Any], id: str, limit: int) -> Json:
        catalog.get(id)
        await target_set.save()
        return await database.run(lambda: Json(read(id, limit)))

    @router.get("/runs", response_model=list[models.RunInfo])
    async def runs(id: str, limit: Limit = 50) -> Any:
        """List the job's polls, newest first, whether changed, unchanged or failed."""
        return await listing(history.runs, id, limit)

    @router.get("/events", response_model=list[models.Event])
    async def events(id: str, limit: Limit = 50) -> Any:
        """List the events that the job's `sqlite` sink has stored, newest first."""
        return await listing(history.events, id, limit)

    @router.get("/results", response_model=list[models.Result])
    async def results(id: str, limit: Limit = 50) -> Any:
        """List the payload of each change, before transforms, newest first."""
        return await listing(history.results, id, limit)

    @router.get("/content", response_model=models.JobContent)
    async def content(id: str) -> Any:
        """Get the last good poll, before transforms. With none, only `id` and `name` are set."""
        [target] = await catalog.targets(id)
        head = {"id": id, "name": catalog.get(id).name}
        if not (baseline := await database.run(target_set.store.baseline, target.id, False)):
            return dict.fromkeys(models.JobContent.model_fields) | head
        return Json(
            head | {"ok": True} | target.last_success(baseline) | {"payload": baseline.payload}
        )

    @router.get("/changes", response_model=list[models.ChangeInfo])
    async def changes(id: str, limit: Limit = 50, minor: bool | None = None) -> Any:
        """List the job's stored changes with their diffs, before transforms, newest first."""
        [target] = await catalog.targets(id)
        return await database.run(lambda: Json(snapshots.changes(target.id, limit, minor=minor)))

    @router.post("/dismissals", response_model=models.DismissalTrial)
    async def dismiss(id: str, body: models.NewDismissal | None = None) -> Any:
        """Mark an alert as noise, so that changes like it are minor from now on."""
        [target], body = await catalog.targets(id), body or models.NewDismissal()
        work = partial(dismissing.dismiss, dry_run=body.dry_run)
        return Json(await compute(work, database, target.id, body.version, options))

    @router.get("/dismissals", response_model=list[models.DismissalInfo])
    async def dismissals(id: str) -> Any:
        """List the job's dismissed alerts, with their rules."""
        [target] = await catalog.targets(id)
        return Json(await database.run(dismissing.dismissed, database, target.id))

    @router.delete("/dismissals/{version}", response_model=list[models.DismissalInfo])
    async def undo_dismissal(id: str, version: int) -> Any:
        """Remove the rules of a dismissed alert, and list those that are left."""
        [target] = await catalog.targets(id)
        await database.run(Dismissals(database).remove, target.id, version)
        return await dismissals(id)

    @router.get("/why", response_model=models.Why, name="why")
    async def explain(id: str) -> Any:
        """Explain the last poll's outcome, the time of the next, and any undelivered events."""
        [target] = await catalog.targets(id)
        await target_set.save()
        paused = not catalog.is_enabled(id)
        reason = partial(why.why, database, target.id, id, time.time(), paused=paused)
        return Json(await database.run(reason))

    @router.get("/feed.atom", response_class=AtomResponse, name="job_feed")
    async def feed(id: str, request: Request, limit: Limit = 50) -> Any:
        """Get the job's changes as an Atom feed."""
        [target] = await catalog.targets(id)
        entries = await database.run(partial(snapshots.changes, target.id, limit, minor=False))
        url = target.job.url and hide_in_urls(target.job.url)
        head = catalog.get(id).name, url, str(request.url.replace(query=""))
        return AtomResponse(await compute(atom.atom, *head, catalog.created_at(id) or 0, entries))

    return router


class AtomResponse(Response):
    media_type = atom.MEDIA_TYPE


def preview_route(resources: Resources) -> APIRouter:
    router = APIRouter()

    @router.post("/preview", response_model=models.Preview, name="preview")
    async def look(body: models.NewPreview) -> Any:
        """Show what a `site` job would compare, and propose rules to ignore what keeps changing."""
        rules = CallerRules(resources.options, resources.database.path, look_up=True)
        config = body.model_dump(exclude={"wait", "fetches"})
        source = await block(SitePollable.from_config, config, rules)
        session = resources.running(operator=False)
        try:
            return Json(await preview.preview(session, source, body.wait, body.fetches))
        except EgressRefused:
            raise
        except PollError as error:
            raise ScrapeError(str(error)) from None

    return router
