"""The dashboard's page for one job: its state, its changes and its buttons."""

import time
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response

from ujin.diff.records import Difference
from ujin.engine.catalog import Catalog
from ujin.engine.history import why
from ujin.engine.history.series import Series, series_in
from ujin.engine.history.versions import between
from ujin.errors import ConfigError
from ujin.jobs.importing import dump
from ujin.store import History, Snapshots
from ujin.store.screenshots import ScreenshotStore
from ujin.transforms.numbers import is_another_product
from ujin.utils.threads import compute
from ujin.web.signin import UI
from ujin.web.ui import diffs, plots
from ujin.web.ui.advice import next_step
from ujin.web.ui.draft import revision_of
from ujin.web.ui.overview import job_details
from ujin.web.ui.pages import Form, PageNumber, job_path, render, see
from ujin.web.ui.products import offers_of
from ujin.web.ui.sentences import rule_of

_CHANGES, _POLLS = 10, 200
#: The limits on a diff's lines or records: in the list of changes, and on its own page.
_LIST_LIMIT, _PAGE_LIMIT = 20, 1000

_Version = Annotated[int | None, Query(ge=0, le=10**9)]


def add_routes(router: APIRouter, catalog: Catalog) -> None:
    history, database = _JobHistory(catalog), catalog.resources.database

    @router.get("/jobs/{id:path}")
    async def job(
        request: Request,
        id: str,
        view: Literal["changes", "spec", "delete"] = "changes",
        old: _Version = None,
        new: _Version = None,
        at: float | None = None,
        field: str = "",
        page: PageNumber = 1,
    ) -> Response:
        [target] = await catalog.targets(id)
        details = job_details(catalog, target)
        head = {"job": details, "is_filed": catalog.is_filed(id)}
        if view != "changes":
            spec = catalog.get(id).shown or {}
            form = {"text": _as_yaml(spec), "revision": revision_of(spec)}
            return render(request, view, **head, **form, error=None, questions=None)
        await catalog.poller.target_set.save()
        if at is not None:  # a message links to its change by the change's time
            old, new = await compute(history.versions_at, target.id, at)
        if new is not None:
            values = await compute(history.comparison, target.id, old, new)
            return render(request, "compare", **head, **values)
        values = await compute(history.timeline, target.id, id, field, page)
        reason = await compute(history.reason, target.id, id, not catalog.is_enabled(id))
        offers = (
            await compute(offers_of, database, target.id) if details["kind"] == "product" else []
        )
        currency = offers[0].currency if len({offer.currency for offer in offers}) == 1 else None
        values |= {"offers": offers, "rule": rule_of(target.job, currency), "tags": target.job.tags}
        advice = next_step(details["error"])
        return render(request, "job", **head, **values, why=reason, advice=advice, page=page)

    @router.get("/screenshot")
    async def screenshot(job: str, version: Annotated[int, Query(ge=0, le=10**9)]) -> Response:
        [target] = await catalog.targets(job)
        image = await compute(ScreenshotStore(database).get, target.id, version)
        return Response(image, media_type="image/webp")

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
    # `enabled` is left out, because only the pause and resume buttons change it.
    return dump({k: v for k, v in spec.items() if k != "enabled"} | {"schedule": schedule})


def _of_one_subject(
    payloads: Mapping[int, tuple[float, Any]], origins: Mapping[int, str]
) -> Iterator[tuple[float, Any]]:
    """Yield the newest payloads, back to a change of source, of product or of currency."""
    origin, later, currencies = origins.get(max(origins, default=0)), None, set[str]()
    for version, (ts, payload) in payloads.items():
        currency = payload.get("currency") if isinstance(payload, dict) else None
        currencies |= {currency} if isinstance(currency, str) else set()
        # Any record may come to have another name and address, but only a product has a stock.
        is_product = isinstance(payload, dict) and "in_stock" in payload
        is_another = is_product and is_another_product(Difference("", payload, later))
        if origins.get(version) != origin or is_another or len(currencies) > 1:
            return
        yield ts, (later := payload)


class _JobHistory:
    """Reads a job's history, on a thread. It caches, since an open page asks every few seconds."""

    def __init__(self, catalog: Catalog) -> None:
        self._db, self._options = catalog.resources.database, catalog.resources.options
        self._snapshots, self._screenshots = Snapshots(self._db), ScreenshotStore(self._db)
        self._cached_changes = lru_cache(8)(self._read_changes)

    def reason(self, target: str, job: str, paused: bool) -> dict[str, Any]:
        return why.why(self._db, target, job, time.time(), paused=paused)

    def versions_at(self, target: str, ts: float) -> tuple[int | None, int | None]:
        """Return the versions before and after the change at a time, if that is still stored."""
        times = self._snapshots.times(target)
        new = next((version for version, at in times.items() if abs(at - ts) < 0.001), None)
        return max((version for version in times if version < (new or 0)), default=None), new

    def timeline(self, target: str, job: str, field: str, page: int) -> dict[str, Any]:
        versions = self._snapshots.times(target)
        changes, series = self._cached_changes(target, max(versions.items(), default=None), page)
        runs = History(self._db).runs(job, _POLLS)[::-1]
        field = field if field in series else next(iter(series), "")
        return {
            "versions": versions,
            "changes": changes,
            "changed_at": self._snapshots.last_alert(target),
            "pictured": self._screenshots.versions(target),
            "has_more": len(versions) > page * _CHANGES,
            "runs": runs[1:],
            "pace": plots.pace(runs),
            "fields": list(series),
            "field": field,
            "numbers": plots.plot(series.get(field, [])),
        }

    def _read_changes(
        self, target: str, latest: object, page: int
    ) -> tuple[list[dict[str, Any]], dict[str, Series]]:
        """Return one page of changes and the numeric series. `latest` is only a cache key."""
        payloads, origins = self._snapshots.payloads(target), self._snapshots.origins(target)
        before = dict(zip([*origins][1:], origins, strict=False))
        changes = self._snapshots.changes(target, _CHANGES, (page - 1) * _CHANGES)
        for change in changes:
            payload = payloads.get(change["version"], (0, None))[1]
            change["before"] = before.get(change["version"])
            if diff := change.pop("diff"):
                change |= {
                    "summary": diff["summary"],
                    "diff": diffs.shown(diff, payload, _LIST_LIMIT),
                }
        return changes, series_in(reversed([*_of_one_subject(payloads, origins)]))

    def comparison(self, target: str, old: int | None, new: int) -> dict[str, Any]:
        """Return the diff between two versions or, with no `old`, all of version `new`."""
        later = self._snapshots.get(target, new)
        values = {
            "versions": self._snapshots.times(target),
            "old": old,
            "new": new,
            "limit": _PAGE_LIMIT,
            "pictured": self._screenshots.versions(target),
        }
        if old is None:
            return values | {"content": diffs.content(later.payload, _PAGE_LIMIT)}
        earlier = self._snapshots.get(target, old)
        diff = between(earlier, later, self._options)
        return values | {
            "is_one_source": earlier.origin == later.origin,
            "summary": diff["summary"],
            "diff": diffs.shown(diff, later.payload, _PAGE_LIMIT),
        }
