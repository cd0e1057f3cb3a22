"""One job: how it is doing, what has changed, and what can be done with it."""

import time
from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response

from ujin.engine.catalog import Catalog
from ujin.engine.history import why
from ujin.engine.history.series import Series, series_in
from ujin.engine.history.versions import between
from ujin.errors import ConfigError
from ujin.jobs.importing import dump
from ujin.store import History, Snapshots
from ujin.utils.threads import compute
from ujin.web.signin import UI
from ujin.web.ui import diffs, plots
from ujin.web.ui.overview import facts
from ujin.web.ui.pages import Form, PageNumber, job_path, render, see

_CHANGES, _POLLS = 10, 200
#: The most lines or records of each sort: in the list of changes, and on a page of their own.
_SOME, _MANY = 20, 1000

_Version = Annotated[int | None, Query(ge=0, le=10**9)]


def add_routes(router: APIRouter, catalog: Catalog) -> None:
    past = _Past(catalog)

    @router.get("/jobs/{id:path}")
    async def job(
        request: Request,
        id: str,
        view: Literal["changes", "spec", "delete"] = "changes",
        old: _Version = None,
        new: _Version = None,
        field: str = "",
        page: PageNumber = 1,
    ) -> Response:
        [target] = await catalog.targets(id)
        head = {"job": facts(catalog, target), "is_filed": catalog.is_filed(id)}
        if view != "changes":
            return render(
                request, view, **head, text=_as_yaml(catalog.get(id).shown or {}), error=None
            )
        await catalog.poller.target_set.save()
        if new is not None:
            return render(
                request, "compare", **head, **await compute(past.pair, target.id, old, new)
            )
        found = await compute(past.story, target.id, id, field, page)
        reason = await compute(past.reason, target.id, id, not catalog.is_enabled(id))
        return render(request, "job", **head, **found, why=reason, page=page)

    @router.post("/jobs/{id:path}")
    async def act(id: str, form: Form) -> Response:
        match form.get("do"):
            case "run":
                await catalog.run(id)
            case "pause" | "resume" as action:
                await catalog.switch(id, enabled=action == "resume")
            case "delete":
                await catalog.delete(id)
                return see(UI)
            case _:
                raise ConfigError("there is no such action")
        return see(job_path(id))


def _as_yaml(spec: Mapping[str, Any]) -> str:
    schedule = {key: value for key, value in spec["schedule"].items() if value is not None}
    # Whether it is enabled is for pause and resume to say.
    return dump({k: v for k, v in spec.items() if k != "enabled"} | {"schedule": schedule})


class _Past:
    """Its methods run on a thread. An open page asks every few seconds, mostly for the same."""

    def __init__(self, catalog: Catalog) -> None:
        self._db, self._options = catalog.resources.database, catalog.resources.options
        self._snapshots = Snapshots(self._db)
        self._digest = lru_cache(8)(self._read)

    def reason(self, target: str, job: str, paused: bool) -> dict[str, Any]:
        return why.why(self._db, target, job, time.time(), paused=paused)

    def story(self, target: str, job: str, field: str, page: int) -> dict[str, Any]:
        versions = self._snapshots.times(target)
        changes, series = self._digest(target, max(versions.items(), default=None), page)
        runs = History(self._db).runs(job, _POLLS)[::-1]
        field = field if field in series else next(iter(series), "")
        return {
            "versions": versions,
            "changes": changes,
            "has_more": len(versions) > page * _CHANGES,
            "runs": runs[1:],
            "pace": plots.pace(runs),
            "fields": list(series),
            "field": field,
            "numbers": plots.plot(series.get(field, [])),
        }

    def _read(
        self, target: str, latest: object, page: int
    ) -> tuple[list[dict[str, Any]], dict[str, Series]]:
        """`latest` only tells the cache that there is news."""
        payloads = self._snapshots.payloads(target)
        changes = self._snapshots.changes(target, _CHANGES, (page - 1) * _CHANGES)
        for change in changes:
            payload = payloads.get(change["version"], (0, None))[1]
            if diff := change.pop("diff"):
                change |= {"summary": diff["summary"], "diff": diffs.shown(diff, payload, _SOME)}
        return changes, series_in(reversed(payloads.values()))

    def pair(self, target: str, old: int | None, new: int) -> dict[str, Any]:
        """With no `old`, the whole of the version `new`."""
        later = self._snapshots.get(target, new)
        found = {"versions": self._snapshots.times(target), "old": old, "new": new, "most": _MANY}
        if old is None:
            return found | {"content": diffs.content(later.payload, _MANY)}
        diff = between(self._snapshots.get(target, old), later, self._options)
        return found | {"summary": diff["summary"], "diff": diffs.shown(diff, later.payload, _MANY)}
