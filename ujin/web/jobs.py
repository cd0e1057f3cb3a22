"""The app of `ujin jobs-serve`, which creates, runs and reports on jobs over HTTP."""

import math
from typing import Annotated, Any

from fastapi import APIRouter, FastAPI, Query

from ujin.engine.catalog import Catalog
from ujin.engine.target import Target
from ujin.engine.target_set import stats
from ujin.errors import ConfigError
from ujin.jobs.drafts import JobFileFailure
from ujin.jobs.files import JobFiles
from ujin.poll.base import PollResult
from ujin.registry import SINKS, SOURCES, TRANSFORMS
from ujin.runtime.plugins import plugins
from ujin.web import models
from ujin.web.app import Json, add_stream, add_versioned, make_app
from ujin.web.history import history_routes, preview_route
from ujin.web.monitoring import ALSO_TEXT, OutboxHealth, WantsPrometheus, add_outbox, prometheus
from ujin.web.scrape import add_scraping
from ujin.web.ui import add_dashboard
from ujin.web.watches import Tag, watch_routes
from ujin.web.watchlists import watchlist_routes


def jobs_app(catalog: Catalog, files: JobFiles) -> FastAPI:
    app = make_app("ujin jobs", "Watch this, filter it, send it there. Changes: WS /jobs/events.")
    hub = catalog.resources.context.hub
    add_stream(app, "/jobs/events", hub)

    def announce(target: Target, result: PollResult) -> None:
        if target.job.announces(result) and (known := catalog.definitions.get(target.key)):
            job = {"event": "change", "job_id": target.key, "name": known.name}
            hub.publish(job | {"fingerprint": result.fingerprint, "ts": result.ts})

    catalog.poller.listeners.append(announce)
    add_dashboard(app, catalog)
    app.include_router(_service_routes(catalog, files))
    # An id may have slashes, so the longer paths have to be tried first.
    app.include_router(history_routes(catalog))
    app.include_router(_job_routes(catalog))
    app.include_router(watch_routes(catalog))
    app.include_router(preview_route(catalog.resources))
    add_versioned(app, watchlist_routes(catalog))
    add_scraping(app, catalog.resources)
    add_outbox(app, catalog.resources.database)
    return app


def summary(catalog: Catalog, target: Target) -> dict[str, Any]:
    enabled, failing = catalog.is_enabled(target.key), target.breaker.failures > 0
    states = {
        "paused": not enabled,
        "running": catalog.poller.is_polling(target),
        "error": failing,
        "done": target.next_due == math.inf,
        "idle": True,
    }
    return target.stats() | {
        "id": target.key,
        "name": catalog.get(target.key).name,
        "tags": target.job.tags,
        "state": next(state for state, holds in states.items() if holds),
        "enabled": enabled,
        "schedule": target.job.schedule.mode,
        "last_fingerprint": target.version and target.version.fingerprint,
        "last_error": target.error if failing or target.misses else None,
    }


def _service_routes(catalog: Catalog, files: JobFiles) -> APIRouter:
    router, outbox = APIRouter(), OutboxHealth(catalog.resources.database)

    @router.get("/health", response_model=models.JobsHealth, response_model_exclude_none=True)
    async def health() -> Any:
        """Report the service's state. `workflows.failed` lists job-file and stored jobs too."""
        file, workflows, plan = (files.reports[name] for name in ("file", "workflows", "plan"))
        failed = [
            *map(JobFileFailure._make, catalog.failed.items()),
            *file.failed,
            *workflows.failed,
        ]
        return {
            "ok": True,
            "status": "ok",
            "service": "ujin-jobs",
            "jobs": len(catalog.definitions),
            "outbox": await outbox.counts(),
            "plugins": plugins.report(),
            "workflows": {
                "dir": str(files.workflows),
                "loaded": workflows.loaded,
                "failed": [failure._asdict() for failure in failed],
            },
            "plan": files.plan
            and {
                "path": str(files.plan),
                "loaded": plan.loaded,
                "failed": [failure._asdict() for failure in plan.failed],
            },
        }

    @router.get("/kinds", response_model=models.KindList)
    async def kinds() -> Any:
        return {role.role: role.names() for role in (SOURCES, TRANSFORMS, SINKS)}

    @router.get("/metrics", response_model=models.JobsMetrics, responses=ALSO_TEXT)
    async def metrics(as_text: WantsPrometheus) -> Any:
        targets = await catalog.targets()
        if as_text:
            return await prometheus(targets, catalog.resources.database)
        engine, jobs = stats(targets), [summary(catalog, target) for target in targets]
        totals = {"jobs": len(jobs), "enabled": sum(job["enabled"] for job in jobs)} | engine
        return {"engine": engine, "totals": totals, "plugins": plugins.report(), "jobs": jobs}

    @router.post("/plugins/reload", response_model=models.PluginStatus)
    async def reload_plugins() -> Any:
        """Reload the plugins and retry the jobs that lacked one. Other jobs keep their old code."""
        await catalog.load(first=lambda: plugins.load(catalog.resources.options.plugins_dir))
        return plugins.report()

    return router


def _job_routes(catalog: Catalog) -> APIRouter:
    router = APIRouter(prefix="/jobs")

    @router.post("", response_model=models.Id)
    async def create_job(job: models.NewJob, id: Annotated[str, Query(max_length=200)] = "") -> Any:
        """Create a job, or replace the stored job with this `id`. The default `id` is random."""
        if "/" in id or id in (".", ".."):
            raise ConfigError("an id is a step in a path, so it may have no / and not be . or ..")
        if id in catalog.definitions:
            return {"id": await catalog.replace(id, {"enabled": True} | _spec(job))}
        return {"id": await catalog.create(_spec(job) | {"id": id})}

    @router.get("", response_model=list[models.Summary])
    async def list_jobs(tag: Tag = None, failing: bool = False) -> Any:
        """List the jobs, or only those with a tag, or those that are failing."""
        return [summary(catalog, target) for target in await catalog.matching(tag, failing=failing)]

    @router.post("/{id:path}/run", response_model=models.RunOutcome)
    async def run_job(id: str) -> Any:
        """Poll the job now, even if it is paused, and wait. A failed poll is still a 200."""
        result = await catalog.run(id)
        return {name: getattr(result, name) for name in models.RunOutcome.model_fields}

    @router.post("/{id:path}/pause", response_model=models.Paused)
    async def pause_job(id: str) -> Any:
        await catalog.switch(id, enabled=False)
        return {"paused": id}

    @router.post("/{id:path}/resume", response_model=models.Resumed)
    async def resume_job(id: str) -> Any:
        await catalog.switch(id, enabled=True)
        return {"resumed": id}

    @router.get("/{id:path}", response_model=models.JobInfo)
    async def get_job(id: str) -> Any:
        [target] = await catalog.targets(id)
        now = {"enabled": catalog.is_enabled(id), "created_at": catalog.created_at(id)}
        return Json(summary(catalog, target) | {"spec": {**(catalog.get(id).shown or {}), **now}})

    @router.put("/{id:path}", response_model=models.JobInfo)
    async def replace_job(id: str, job: models.NewJob) -> Any:
        """Replace a job, keeping its history, and each masked secret whose destination is kept."""
        return await get_job(await catalog.replace(id, _spec(job)))

    @router.delete("/{id:path}", response_model=models.Removed)
    async def delete_job(id: str) -> Any:
        """Delete a job and its history. Events that wait for a sink are still delivered."""
        await catalog.delete(id)
        return {"removed": id}

    return router


def _spec(job: models.NewJob) -> dict[str, Any]:
    # `exclude_none` would also drop the nulls inside each config.
    spec = job.model_dump() | {"schedule": job.schedule.model_dump(exclude_none=True)}
    return {name: value for name, value in spec.items() if value is not None}
