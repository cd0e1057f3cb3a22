"""The routes that look back at a job, and the one that tries a rule out."""

import time
from collections.abc import Callable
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
    history, snapshots, target_set = (
        History(database),
        Snapshots(database),
        catalog.poller.target_set,
    )

    async def listing(read: Callable[[str, int], Any], id: str, limit: int) -> Json:
        catalog.get(id)
        await target_set.save()
        return await database.run(lambda: Json(read(id, limit)))

    @router.get("/runs", response_model=list[models.RunInfo])
    async def runs(id: str, limit: Limit = 50) -> Any:
        """Its polls, newest first, be they changed, unchanged or failed."""
        return await listing(history.runs, id, limit)

    @router.get("/events", response_model=list[models.Event])
    async def events(id: str, limit: Limit = 50) -> Any:
        """What its `sqlite` sink has stored, newest first."""
        return await listing(history.events, id, limit)

    @router.get("/results", response_model=list[models.Result])
    async def results(id: str, limit: Limit = 50) -> Any:
        """The payload of each change, before transforms, newest first."""
        return await listing(history.results, id, limit)

    @router.get("/content", response_model=models.JobContent)
    async def content(id: str) -> Any:
        """Its last success, before transforms. All but `id` and `name` are null until then."""
        [target] = await catalog.targets(id)
        head = {"id": id, "name": catalog.get(id).name}
        if not (kept := await database.run(target_set.store.baseline, target.id, False)):
            return dict.fromkeys(models.JobContent.model_fields) | head
        return Json(head | {"ok": True} | target.last_success(kept) | {"payload": kept.payload})

    @router.get("/changes", response_model=list[models.ChangeInfo])
    async def changes(id: str, limit: Limit = 50) -> Any:
        """Its stored changes with their diffs, before transforms, newest first."""
        [target] = await catalog.targets(id)
        return await database.run(lambda: Json(snapshots.changes(target.id, limit)))

    @router.get("/why", response_model=models.Why, name="why")
    async def explain(id: str) -> Any:
        """How its last poll went, the reason for the time of its next, and what is stuck."""
        [target] = await catalog.targets(id)
        await target_set.save()
        paused = not catalog.is_enabled(id)
        return Json(
            await database.run(lambda: why.why(database, target.id, id, time.time(), paused=paused))
        )

    @router.get("/feed.atom", response_class=_Atom, name="job_feed")
    async def feed(id: str, request: Request, limit: Limit = 50) -> Any:
        """The same changes, for a feed reader."""
        [target] = await catalog.targets(id)
        found = await database.run(snapshots.changes, target.id, limit)
        url = target.job.url and hide_in_urls(target.job.url)
        head = catalog.get(id).name, url, str(request.url.replace(query=""))
        return _Atom(await compute(atom.atom, *head, catalog.created_at(id) or 0, found))

    return router


class _Atom(Response):
    media_type = atom.MEDIA_TYPE


def preview_route(resources: Resources) -> APIRouter:
    router = APIRouter()

    @router.post("/preview", response_model=models.Preview, name="preview")
    async def look(asked: models.NewPreview) -> Any:
        """What a `site` job would compare, and rules for what differs between two fetches."""
        rules = CallerRules(resources.options, resources.database.path, look_up=True)
        config = asked.model_dump(exclude={"wait", "fetches"})
        source = await block(SitePollable.from_config, config, rules)
        session = resources.running(operator=False)
        try:
            return Json(await preview.preview(session, source, asked.wait, asked.fetches))
        except EgressRefused:
            raise
        except PollError as error:
            raise ScrapeError(str(error)) from None

    return router
