"""Monitoring for the services: Prometheus metrics and the outbox of undelivered events."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal

from fastapi import Depends, FastAPI, Query, Request, Response
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from ujin.engine.target import Target
from ujin.errors import StoreError
from ujin.store import Database, Outbox
from ujin.store.backlog import Backlog
from ujin.utils.threads import compute
from ujin.web import models

Limit = Annotated[int, Query(ge=0, le=10_000)]
Offset = Annotated[int, Query(ge=0, le=10**9)]

_HEALTH_SECS = 1.0
_MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"

#: The OpenAPI `responses` of a route that can also answer in Prometheus's text format.
ALSO_TEXT: dict[int | str, dict[str, Any]] = {200: {"content": {"text/plain": {}}}}


def _wants_prometheus(
    request: Request, format: Literal["json", "prometheus"] | None = None
) -> bool:
    accept = request.headers.get("accept", "")
    # Some JSON clients accept text too.
    by_header = ("text/plain" in accept or "openmetrics" in accept) and "json" not in accept
    return format == "prometheus" if format else by_header


WantsPrometheus = Annotated[bool, Depends(_wants_prometheus)]


class _Snapshot(Collector):
    def __init__(self, families: Iterator[Metric]) -> None:
        self._families = families

    def collect(self) -> Iterator[Metric]:
        return self._families


async def _exposition(families: Iterator[Metric]) -> Response:
    return Response(await compute(generate_latest, _Snapshot(families)), media_type=_MEDIA_TYPE)


def _family(kind: Any, name: str, meaning: str, label: str, values: Mapping[str, Any]) -> Any:
    family = kind(f"ujin_{name}", meaning, labels=[label])
    for key, value in values.items():
        if value is not None:
            family.add_metric([key], value)
    return family


_PER_TARGET: list[Any] = [
    (CounterMetricFamily, "polls", "Polls, but for those skipped.", lambda t: t.polls),
    (CounterMetricFamily, "changes", "Changes, the first poll included.", lambda t: t.changes),
    (GaugeMetricFamily, "failures", "Failures in a row.", lambda t: t.breaker.failures),
    (GaugeMetricFamily, "circuit_open", "1 while it is.", lambda t: t.breaker.state == "open"),
    (GaugeMetricFamily, "interval_seconds", "As learned.", lambda t: t.stats()["interval"]),
    (GaugeMetricFamily, "last_success_timestamp_seconds", "0 if none.", lambda t: t.succeeded_at),
]


async def prometheus(targets: Sequence[Target], database: Database) -> Response:
    pending, parked = await database.run(Outbox(database).counts)
    waiting = {"pending": pending, "parked": parked}

    def families() -> Iterator[Metric]:
        yield GaugeMetricFamily("ujin_targets", "Jobs or targets.", len(targets))
        yield _family(GaugeMetricFamily, "outbox", "Deliveries that wait.", "state", waiting)
        for kind, name, meaning, read in _PER_TARGET:
            yield _family(kind, name, meaning, "key", {t.key: read(t) for t in targets})

    return await _exposition(families())


async def prometheus_of_hosts(hosts: Mapping[str, Any]) -> Response:
    def counter(name: str) -> Any:
        values = {host: counts[name] for host, counts in hosts.items()}
        return _family(CounterMetricFamily, f"scrape_{name}", f"Scrapes: {name}.", "host", values)

    return await _exposition(map(counter, ("successes", "failures", "cached_returns")))


class OutboxHealth:
    """Counts the outbox for `/health`, which needs no key and must always answer quickly."""

    def __init__(self, database: Database) -> None:
        self._db = database
        self._reading: asyncio.Task[None] | None = None
        self._counts: dict[str, int] | None = None

    async def counts(self) -> dict[str, int] | None:
        """Return the counts from one shared query, or the last ones if the database is busy."""
        if self._reading is None or self._reading.done():
            self._reading = asyncio.create_task(self._read())
        await asyncio.wait([self._reading], timeout=_HEALTH_SECS)
        return self._counts

    async def _read(self) -> None:
        try:
            self._counts = (await self._db.run(Backlog(self._db).counts))._asdict()
        except StoreError:
            self._counts = None


def add_outbox(app: FastAPI, database: Database) -> None:
    @app.get("/outbox", response_model=list[models.Delivery])
    async def outbox(limit: Limit = 50) -> Any:
        """List the deliveries that no sink has accepted yet, newest first."""
        return await database.run(Outbox(database).listing, limit)

    @app.post("/outbox/retry", response_model=models.Retried)
    async def retry() -> Any:
        """Retry every delivery now, despite any Retry-After. `retried` counts the parked ones."""
        return {"retried": await database.run(Backlog(database).retry)}
