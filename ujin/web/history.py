"""The routes for a job's history, and the route that previews what a `site` job would compare."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from fastapi import APIRouter, Request, Response

from ujin.config.secrets import hide_in_urls
from ujin.engine.catalog import Catalog
from ujin.engine.history import atom, preview, why
from ujin.errors import PollError
from ujin.handlers.callers import CallerRules
from ujin.handlers.guard import EgressRefused
from ujin.poll.site import SitePollable
from ujin.scrape import ScrapeError
from ujin.session.resources import Resources
from ujin.store import History, Snapshots
from ujin.utils.threads import block, compute
from ujin.web import models
from ujin.web.app import Json
from ujin.web.monitoring import Limit


def history_routes(catalog: Catalog) -> APIRouter:
    router, database = APIRouter(prefix="/jobs/{id:path}"), catalog.resources.database
    history, snapshots = History(database), Snapshots(database)
    target_set = catalog.poller.target_set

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
    async def changes(id: str, limit: Limit = 50) -> Any:
        """List the job's stored changes with their diffs, before transforms, newest first."""
        [target] = await catalog.targets(id)
        return await database.run(lambda: Json(snapshots.changes(target.id, limit)))

    @router.get("/why", response_model=models.Why, name="why")
    async def explain(id: str) -> Any:
        """Explain the last poll's outcome, the time of the next, and any undelivered events."""
        [target] = await catalog.targets(id)
        await target_set.save()
        paused = not catalog.is_enabled(id)
        reason = partial(why.why, database, target.id, id, time.time(), paused=paused)
        return Json(await database.run(reason))

    @router.get("/feed.atom", response_class=_Atom, name="job_feed")
    async def feed(id: str, request: Request, limit: Limit = 50) -> Any:
        """Get the job's changes as an Atom feed."""
        [target] = await catalog.targets(id)
        entries = await database.run(snapshots.changes, target.id, limit)
        url = target.job.url and hide_in_urls(target.job.url)
        head = catalog.get(id).name, url, str(request.url.replace(query=""))
        return _Atom(await compute(atom.atom, *head, catalog.created_at(id) or 0, entries))

    return router


class _Atom(Response):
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
