"""Opens a crawl in the database that its mode calls for, and closes it however it ends."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager
from functools import partial

from ujin.config.kind import stable_json
from ujin.config.secrets import secrets
from ujin.crawl.fetch import CrawlLimits
from ujin.crawl.run import Crawl
from ujin.crawl.spec import CrawlSpec, SummaryConfig
from ujin.errors import Conflict, describe
from ujin.session import Session
from ujin.store import Database, Lease
from ujin.store.crawls import CrawlRecord, CrawlStore, Frontier
from ujin.utils.extras import need
from ujin.utils.values import short_hash

# To mend one of these is the usual reason to stop a crawl, and no reason to start it afresh.
_NOT_ITS_NAME = {"headers", "cookies", "proxy", "timeout_secs", "user_agent", "max_concurrent"}
_NOT_ITS_NAME |= {"max_rps", "max_rpm", "max_rph"}
# Each node may have its own of these.
_NOT_SHARED = {"redis_url", "mode", "summarize", *SummaryConfig.model_fields}


def name_of(spec: CrawlSpec, *more: object) -> str:
    """The same order has the same name, by which it resumes."""
    return short_hash(stable_json(spec, "crawl", _NOT_ITS_NAME), *more)


@asynccontextmanager
async def opened(
    session: Session,
    spec: CrawlSpec,
    name: str = "",
    modes: Sequence[str] = ("article",),
    *,
    resume: bool = True,
) -> AsyncIterator[Crawl]:
    """Leaving by an exception or a cancellation leaves a persisted crawl to be resumed."""
    database = session.resources.database if spec.mode == "persist" else Database()
    with ExitStack() as stack:
        lease = Lease(database, f"crawl-{name}")
        if not lease.take():
            raise Conflict("another process is running this very crawl")
        stack.callback(lease.discard)
        # Only a caller's is resumed from what is stored. The operator gives the order again.
        terms = "{}" if session.operator else spec.model_dump_json(exclude_defaults=True)
        store = CrawlStore(database)
        record = await database.run(
            lambda: store.open(name, terms, operator=session.operator, resume=resume)
        )
        if spec.redis_url:
            frontier = await _shared(session, spec, database, record, stack)
        else:
            frontier = await database.run(Frontier, database, record.id)
        try:
            yield Crawl(session, spec, database, frontier, modes)
        except BaseException as error:
            await database.run(frontier.leave)
            if isinstance(error, Exception):
                why = secrets.hide(describe(error))
                await database.run(partial(frontier.close, "interrupted", why, resumable=True))
            raise
        await database.run(frontier.close, "completed")


async def _shared(
    session: Session, spec: CrawlSpec, database: Database, record: CrawlRecord, stack: ExitStack
) -> Frontier:
    need("scrapyd", "a crawl with a redis_url", "scrapy-redis")
    from ujin.crawl.shared import SharedFrontier

    terms = stable_json(spec, "crawl", _NOT_ITS_NAME | _NOT_SHARED)
    budget = spec.settled(session.resources.shared(CrawlLimits).options).max_pages or 0
    frontier = await database.run(
        SharedFrontier, database, record, spec.redis_url, short_hash(terms), budget
    )
    stack.callback(asyncio.create_task(frontier.pulse()).cancel)
    return frontier
