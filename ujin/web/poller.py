"""The app of `ujin api`, which adds, polls and reports on targets over HTTP."""

from typing import Any

from fastapi import FastAPI, Request

from ujin.engine.catalog import Catalog
from ujin.engine.target import Target
from ujin.engine.target_set import stats
from ujin.errors import NotFound
from ujin.extract.decode import decode, sniff
from ujin.jobs.spec import spec_of_target
from ujin.poll.base import PollResult
from ujin.utils.threads import compute
from ujin.web import models
from ujin.web.app import Json, add_stream, make_app
from ujin.web.monitoring import ALSO_TEXT, OutboxHealth, WantsPrometheus, add_outbox, prometheus
from ujin.web.watches import Tag, watch_routes


def poller_app(catalog: Catalog) -> FastAPI:
    app = make_app("ujin poller", "Targets, each polled at its own pace. Changes: WS /ws.")
    database, hub = catalog.resources.database, catalog.resources.context.hub
    add_stream(app, "/ws", hub)

    def announce(target: Target, result: PollResult) -> None:
        if target.job.announces(result):
            event = {"key": target.key, "fingerprint": result.fingerprint, "ts": result.ts}
            hub.publish({"event": "change"} | event)

    catalog.poller.listeners.append(announce)
    outbox = OutboxHealth(database)

    @app.get("/health", response_model=models.PollerHealth, response_model_exclude_none=True)
    async def health() -> Any:
        counts = {"targets": len(catalog.definitions), "outbox": await outbox.counts()}
        return {"ok": True, "status": "ok", "service": "ujin-poller"} | counts

    @app.get("/metrics", response_model=models.PollerMetrics, responses=ALSO_TEXT)
    async def metrics(as_text: WantsPrometheus) -> Any:
        targets = await catalog.targets()
        return await prometheus(targets, database) if as_text else stats(targets)

    @app.get("/targets", response_model=list[models.TargetInfo])
    async def list_targets(tag: Tag = None, failing: bool = False) -> Any:
        targets = await catalog.matching(tag, failing=failing)
        return [{"key": target.key} | target.stats() for target in targets]

    @app.post("/targets", response_model=models.Key)
    async def add_target(target: models.NewTarget) -> Any:
        """Add a target that is kept across restarts, replacing any with the same key."""
        pace = target.model_dump(exclude={"kind", "config"}, exclude_none=True)
        return {"key": await catalog.create(spec_of_target(target.kind, target.config | pace))}

    @app.delete("/targets/{key:path}", response_model=models.Removed)
    async def remove_target(key: str, request: Request) -> Any:
        if key not in catalog.definitions:  # the key may be a URL that was not percent-encoded
            raw, query = request.scope["raw_path"].decode("latin-1"), request.url.query
            raw = raw.partition("?")[0].removeprefix("/targets/") + (query and f"?{query}")
            key = raw if raw in catalog.definitions else key
        await catalog.delete(key)
        return {"removed": key}

    @app.post("/sweep", response_model=models.Swept)
    async def sweep() -> Any:
        """Poll every target, due or not, and wait for them all."""
        results = await catalog.sweep()
        changed = [key for key, has_changed in results.items() if has_changed]
        return {"changed": changed, "targets": len(results)}

    @app.get("/content", response_model=models.TargetContent)
    async def content(key: str) -> Any:
        """Get the last body that was fetched. It is empty for binary data and for a command."""
        [target] = await catalog.targets(key)
        if not (
            baseline := await database.run(catalog.poller.target_set.store.baseline, target.id)
        ):
            raise NotFound(f"{key!r} has had no successful poll yet")
        page, body = baseline.pages[0] if baseline.pages else None, ""
        if page and page.url and sniff(page.body, page.content_type) not in ("binary", "pdf"):
            body = await compute(decode, page.body, page.content_type)
        return Json({"key": key} | target.last_success(baseline) | {"body": body})

    app.include_router(watch_routes(catalog))
    add_outbox(app, database)
    return app
