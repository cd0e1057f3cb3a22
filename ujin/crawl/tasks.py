"""Runs the crawls that callers ask a service for, and reports their progress."""

import asyncio
import json
import logging
import uuid
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

from ujin.config.secrets import secrets
from ujin.crawl.fetch import CrawlLimits
from ujin.crawl.opening import opened
from ujin.crawl.run import describe_cut
from ujin.crawl.scope import CrawlScope
from ujin.crawl.spec import CrawlSpec
from ujin.crawl.spider import run_crawl
from ujin.errors import ConfigError, Conflict, NotFound, UjinError, describe
from ujin.handlers.callers import CallerRules
from ujin.scrape import HostCooldown
from ujin.session.resources import Resources
from ujin.store.crawls import CrawlStore, Frontier
from ujin.utils.values import SizeEstimator

logger = logging.getLogger(__name__)

_MAX_REMEMBERED = 200


@dataclass
class _Task:
    """A crawl's state in memory. That of a persisted crawl is kept here only while it runs."""

    spec: CrawlSpec
    status: str = "running"
    error: str | None = None
    counts: Counter[str] = field(default_factory=Counter)
    cut_short: Counter[str] = field(default_factory=Counter)
    results: list[dict[str, Any]] = field(default_factory=list)
    errors: list[dict[str, Any]] = field(default_factory=list)
    size: int = 0
    begun: asyncio.Event = field(default_factory=asyncio.Event)
    work: asyncio.Task[None] = field(init=False)


class CrawlTasks:
    """The crawls of one service, by their task ids."""

    def __init__(self, resources: Resources) -> None:
        self._resources, self._db = resources, resources.database
        self._store, self._options = CrawlStore(self._db), resources.options
        self._tasks: dict[str, _Task] = {}
        self.settings = resources.shared(CrawlLimits).options

    @property
    def running(self) -> list[str]:
        return [name for name, task in self._tasks.items() if not task.work.done()]

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        """Resume what the service left unfinished, and at the end leave it so again."""
        rules = CallerRules(self._options, None, look_up=False)
        for record in await self._db.run(self._store.unfinished_of_callers):
            try:
                self._start(record.name, CrawlSpec.parse(json.loads(record.spec or "{}"), rules))
            except ConfigError as error:  # the rules for callers have changed
                frontier = await self._db.run(Frontier, self._db, record.id)
                await self._db.run(frontier.close, "failed", str(error))
        try:
            yield
        finally:
            works = [task.work for task in self._tasks.values()]
            for work in works:
                work.cancel()
            await asyncio.gather(*works, return_exceptions=True)

    async def start(self, spec: CrawlSpec) -> str:
        """Start a crawl and return its id. From then on, a persisted crawl survives a restart."""
        CrawlScope(
            spec.with_defaults(self.settings), self.settings, 1, 0
        )  # which checks its domains
        if len(self.running) >= (limit := self._options.max_crawls):
            raise HostCooldown(f"{limit} crawls are running already (UJIN_MAX_CRAWLS)", 30)
        await self._start(name := uuid.uuid4().hex, spec).begun.wait()
        return name

    async def wait(self, name: str) -> None:
        if name in self._tasks:
            await asyncio.wait([self._tasks[name].work])

    async def cancel(self, name: str) -> None:
        """Stop a crawl for good. The documents that it has stored stay."""
        if (task := self._tasks.get(name)) and not task.work.done():
            task.status = "cancelled"
            task.work.cancel()
            await asyncio.wait([task.work])
        if (
            (record := await self._db.run(self._store.get, name))
            and record.spec
            and not record.operator
        ):
            await self._db.run(lambda: Frontier(self._db, record.id).close("cancelled"))

    async def progress(self, name: str, *, with_results: bool) -> dict[str, Any]:
        """Return a crawl's progress. Results may be large, so they come only once it has ended."""
        if (task := self._tasks.get(name)) is None:
            return await self._db.run(self._stored, name, with_results)
        ended = task.work.done() and with_results
        return _progress(name, task.status, task.error, task, task.errors) | {
            "results": task.results if ended else []
        }

    def _stored(self, name: str, with_results: bool) -> dict[str, Any]:
        if (record := self._store.get(name)) is None or record.operator:
            raise NotFound(f"there is no crawl {name!r}")
        frontier, results, size, error = Frontier(self._db, record.id), list[Any](), 0, record.error
        has_results = with_results and record.status != "running"
        for batch in frontier.results() if has_results else ():
            if (size := size + SizeEstimator().size_of(batch)) > self._options.max_result_bytes:
                error = "not every result fits (UJIN_MAX_RESULT_BYTES); GET /documents has them"
                break
            results += batch
        else:
            if has_results and (gone := frontier.counts["stored"] - len(results)) > 0:
                why = f"{gone} of its pages are no longer stored for callers"
                error = f"{error}; {why}" if error else why
        return _progress(name, record.status, error, frontier, frontier.errors()) | {
            "results": results
        }

    def _start(self, name: str, spec: CrawlSpec) -> _Task:
        task = self._tasks[name] = _Task(spec)
        task.work = asyncio.create_task(self._run(name, task))
        task.work.add_done_callback(lambda _: self._tidy(name, task))
        return task

    async def _run(self, name: str, task: _Task) -> None:
        try:
            session = self._resources.running(operator=False)
            async with (
                opened(session, task.spec, name) as crawl,
                aclosing(run_crawl(crawl)) as results,
            ):
                task.counts, task.cut_short = crawl.frontier.counts, crawl.frontier.cut_short
                task.begun.set()
                try:
                    async for crawled in results:
                        if crawled.result and task.spec.mode == "ephemeral":
                            self._hold(task, crawled.result)
                finally:
                    task.errors = await crawl.database.run(crawl.frontier.errors)
            task.status = "completed"
            if task.cut_short:
                logger.info("%s: %s", name, describe_cut(task.cut_short))
        except Conflict:
            task.status = "completed"  # another process has it, and the database says how it goes
        except Exception as error:  # whatever it is, the caller is told
            if not isinstance(error, UjinError):
                logger.exception("the crawl %s has failed", name)
            task.status, task.error = "failed", secrets.hide(describe(error))

    def _hold(self, task: _Task, result: dict[str, Any]) -> None:
        task.size += SizeEstimator().size_of(result)
        if task.size > self._options.max_result_bytes:
            raise UjinError(
                "its results are too large to hold (UJIN_MAX_RESULT_BYTES); persist them"
            )
        task.results.append(result)

    def _tidy(self, name: str, task: _Task) -> None:
        """Forget the oldest ephemeral crawls, so that their results fit in memory."""
        if task.spec.mode == "persist" and task.begun.is_set() | (task.status == "completed"):
            del self._tasks[name]
        task.begun.set()
        ended = [other for other, one in self._tasks.items() if one.work.done() and one is not task]
        for position, other in enumerate(ended):
            size = sum(one.size for one in self._tasks.values())
            if size > self._options.max_result_bytes or len(ended) - position > _MAX_REMEMBERED:
                del self._tasks[other]


def _progress(
    name: str, status: str, error: str | None, tally: _Task | Frontier, errors: list[dict[str, Any]]
) -> dict[str, Any]:
    counts = tally.counts
    return {
        "task_id": name,
        "status": status,
        "pages": counts["stored"],
        "failed": counts["failed"],
        "refused": counts["refused"],
        "waiting": counts["waiting"] + counts["taken"]
        if status in ("running", "interrupted")
        else 0,
        "cut_short": dict(tally.cut_short),
        "errors": [{"url": secrets.hide(one["url"]), "error": one["error"]} for one in errors]
        + ([{"url": None, "error": error}] if error else []),
    }
