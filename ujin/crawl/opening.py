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
from ujin.store.crawls import CrawlStore, Frontier
from ujin.utils.extras import need
from ujin.utils.values import short_hash

# Changing one of these keys is the usual reason to stop a crawl, and no reason to start afresh.
_NOT_IN_NAME = {"headers", "cookies", "proxy", "timeout_secs", "user_agent", "max_concurrent"}
_NOT_IN_NAME |= {"max_rps", "max_rpm", "max_rph"}
# Each node of a shared crawl may have its own values for these keys.
_NOT_SHARED = {"redis_url", "mode", "summarize", *SummaryConfig.model_fields}


def name_of(spec: CrawlSpec, *more: object) -> str:
    """Return the name by which a crawl with this spec is found again and resumed."""
    return short_hash(stable_json(spec, "crawl", _NOT_IN_NAME), *more)


@asynccontextmanager
async def opened(
    session: Session,
    spec: CrawlSpec,
    name: str = "",
    modes: Sequence[str] = ("article",),
    *,
    resume: bool = True,
    spider: str = "",
) -> AsyncIterator[Crawl]:
    """Open a crawl. After an exception or a cancellation, a persisted crawl can be resumed.

    `spider` names a spider with its own callbacks, which shares a frontier only with itself.
    """
    database = session.resources.database if spec.mode == "persist" else Database()
    with ExitStack() as stack:
        lease = Lease(database, f"crawl-{name}")
        if not lease.take():
            raise Conflict("another process is running this very crawl")
        stack.callback(lease.discard)
        # Only a caller's crawl is resumed from a stored spec. The operator gives the spec again.
        stored = "{}" if session.operator else spec.model_dump_json(exclude_defaults=True)
        store = CrawlStore(database)
        record = await database.run(
            lambda: store.open(name, stored, operator=session.operator, resume=resume)
        )
        if spec.redis_url:
            need("scrapyd", "a crawl with a redis_url", "scrapy-redis")
            from ujin.crawl.shared import SharedFrontier

            key = short_hash(stable_json(spec, "crawl", _NOT_IN_NAME | _NOT_SHARED), spider)
            budget = spec.with_defaults(session.resources.shared(CrawlLimits).options).max_pages
            shared = await database.run(
                SharedFrontier, database, record, spec.redis_url, key, budget
            )
            stack.callback(asyncio.create_task(shared.heartbeat()).cancel)
            frontier: Frontier = shared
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
