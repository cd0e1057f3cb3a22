"""Watchlist jobs, as a view of a service's ordinary jobs, and the briefings of their runs."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, tzinfo
from typing import Any

from ujin.config.kind import KindSpec
from ujin.engine.catalog import Catalog
from ujin.errors import ConfigError, Conflict, NotFound
from ujin.jobs.spec import Definition
from ujin.store import Database
from ujin.store.items import Item, Items
from ujin.store.sources import Sources
from ujin.store.watchlists import Watchlists
from ujin.watchlists import reports
from ujin.watchlists.job import WatchlistConfig, WatchlistPollable

_CONFIG_KEYS = ("scope", "job_filters", "ingest_prefs", "active")


class WatchlistJobs:
    """Creates, edits and runs the catalog's `watchlist` jobs by their watchlist numbers."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog, self._db = catalog, catalog.resources.database
        self._store = Watchlists(self._db)

    async def all(self) -> list[dict[str, Any]]:
        numbered = await self._numbered()
        return [self._describe(number, numbered[number]) for number in sorted(numbered)]

    async def get(self, number: int) -> dict[str, Any]:
        return self._describe(number, await self._definition(number))

    async def create(self, given: Mapping[str, Any]) -> dict[str, Any]:
        await self._check_sources(given)
        while (key := await self._db.run(self._store.new_key)) in self._catalog.definitions:
            pass  # another job already has this id
        await self._catalog.create(_spec(given) | {"id": key})
        return await self.get((await self._db.run(self._store.numbers))[key])

    async def update(self, number: int, given: Mapping[str, Any]) -> dict[str, Any]:
        await self._check_sources(given)
        old = await self._definition(number)
        spec = _spec(self._describe(number, old) | dict(given))
        await self._catalog.replace(old.job.key, {**(old.spec or {}), **spec})
        return await self.get(number)

    async def delete(self, number: int) -> None:
        await self._catalog.delete((await self._definition(number)).job.key)

    async def run(self, number: int) -> dict[str, Any]:
        result = await self._catalog.run((await self._definition(number)).job.key)
        for run in await self._db.run(self._store.runs, number, 1):
            return run
        raise Conflict(f"it could not be run: {result.error}")

    async def preview(self, number: int) -> dict[str, Any]:
        session = self._catalog.resources.running(operator=True)  # each source has its own level
        return await _pollable(await self._definition(number)).preview(session)

    async def _numbered(self) -> dict[int, Definition]:
        watchlists = {
            one.job.key: one
            for one in self._catalog.definitions.values()
            if isinstance(one.job.source, KindSpec) and one.job.source.kind == "watchlist"
        }
        numbers = await self._db.run(self._store.numbers, *watchlists)
        return {numbers[key]: one for key, one in watchlists.items()}

    async def _definition(self, number: int) -> Definition:
        if (definition := (await self._numbered()).get(number)) is None:
            raise NotFound(f"there is no watchlist job {number}")
        return definition

    async def _check_sources(self, given: Mapping[str, Any]) -> None:
        named = WatchlistConfig.parse({"scope": given.get("scope")}).scope.sources
        known = {source.id for source in await self._db.run(Sources(self._db).all)}
        for missing in set(named) - known:
            raise ConfigError(f"there is no source {missing}")

    def _describe(self, number: int, definition: Definition) -> dict[str, Any]:
        job, is_timed = definition.job, definition.job.schedule.mode == "cron"
        own = _pollable(definition).config.model_dump(include=set(_CONFIG_KEYS), mode="json")
        return own | {
            "id": number,
            "job_id": job.key,
            "name": definition.name,
            "schedule_expr": job.schedule.cron if is_timed else None,
            "timezone": job.schedule.timezone,
            "active": self._catalog.is_enabled(job.key) or (own["active"] and not is_timed),
            "sinks": (definition.shown or {}).get("sinks", []),
        }


def _pollable(definition: Definition) -> WatchlistPollable:
    pollable = definition.job.pollable()
    assert isinstance(pollable, WatchlistPollable)
    return pollable


def _spec(given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the job spec of a watchlist. With no cron line, the job runs only on request."""
    cron = given["schedule_expr"] or None
    config = {name: given[name] for name in _CONFIG_KEYS if given[name] is not None}
    return {
        "name": given["name"],
        "enabled": bool(cron and given["active"]),
        "source": {"kind": "watchlist", "config": config},
        "schedule": {"timezone": given["timezone"]} | ({"cron": cron} if cron else {}),
        "sinks": given["sinks"],
    }


def brief(
    database: Database,
    run: int | None,
    ids: Sequence[int] | None,
    format: str,
    title: str | None,
    max_bytes: int,
) -> int:
    """Store the report of these items, or else of a run's queued ones, and return its id.

    `max_bytes` limits the size of all the briefings together.
    """
    items, store = Items(database), Watchlists(database)
    if ids is None:
        if run is None:
            raise ConfigError("give a run_id, item_ids, or both")
        chosen = items.find({"run_id": store.run(run)["id"], "queued_for_briefing": True})
    else:
        chosen = [items.get(item) for item in dict.fromkeys(ids)]
    if not chosen:
        raise ConfigError("there is no item for it: queue some of the run's, or give item_ids")
    if (run := chosen[0]["run_id"] if run is None else run) is None:
        raise ConfigError(f"the item {chosen[0]['id']} is of no run")
    day = datetime.fromtimestamp(store.run(run)["started_at"], UTC).date()
    for stray in (item for item in chosen if item["run_id"] != run):
        raise ConfigError(f"the item {stray['id']} is not of the run {run}")
    return _report(store, run, chosen, format, title or f"Briefing of {day}", max_bytes)


def brief_the_queue(
    database: Database, format: str, title: str, max_bytes: int, zone: tzinfo = UTC
) -> int:
    """Store the report of all the queued items, whatever their runs, and empty the queue.

    Its dates are those of the reader's time zone, `zone`.
    """
    items = Items(database)
    if not (queued := items.find({"queued_for_briefing": True})):
        raise ConfigError("no article is queued")
    runs = {item["run_id"] for item in queued}
    run = runs.pop() if len(runs) == 1 else None
    title = title or f"Briefing of {datetime.now(zone):%F}"
    briefing = _report(Watchlists(database), run, queued, format, title, max_bytes, zone)
    items.update([item["id"] for item in queued], {"queued_for_briefing": False})
    return briefing


def _report(
    store: Watchlists,
    run: int | None,
    items: list[Item],
    format: str,
    title: str,
    max_bytes: int,
    zone: tzinfo = UTC,
) -> int:
    text = (reports.html if format == "html" else reports.markdown)(title, items, zone=zone)
    return store.add_briefing(run, title, format, [item["id"] for item in items], text, max_bytes)
