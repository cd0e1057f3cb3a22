"""Opens a crawl in the database that its mode calls for, and closes it however it ends."""

from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager
from functools import partial

from ujin.crawl.order import Order
from ujin.crawl.run import Crawl
from ujin.errors import Conflict, describe
from ujin.runtime import Session
from ujin.secrets import secrets
from ujin.store import Database, Lease
from ujin.store.crawls import CrawlStore
from ujin.values import short_hash

# To mend one of these is the usual reason to stop a crawl, and no reason to start it afresh.
_NOT_ITS_NAME = {"headers", "cookies", "proxy", "timeout_secs", "user_agent", "max_concurrent"}
_NOT_ITS_NAME |= {"max_rps", "max_rpm", "max_rph"}


def name_of(order: Order, *more: object) -> str:
    """The same order has the same name, by which it resumes."""
    return short_hash(order.model_dump_json(exclude=_NOT_ITS_NAME, exclude_defaults=True), *more)


@asynccontextmanager
async def opened(
    session: Session,
    order: Order,
    name: str = "",
    modes: Sequence[str] = ("article",),
    *,
    resume: bool = True,
) -> AsyncIterator[Crawl]:
    """Leaving by an exception or a cancellation leaves a persisted crawl to be resumed."""
    database = session.resources.database if order.mode == "persist" else Database()
    with ExitStack() as stack:
        lease = Lease(database, f"crawl-{name}")
        if not lease.take():
            raise Conflict("another process is running this very crawl")
        stack.callback(lease.discard)
        # Only a caller's is resumed from what is stored. The operator gives the order again.
        terms = "{}" if session.operator else order.model_dump_json(exclude_defaults=True)
        store = CrawlStore(database)
        frontier = await database.run(
            lambda: store.open(name, terms, operator=session.operator, resume=resume)
        )
        try:
            yield Crawl(session, order, database, frontier, modes)
        except Exception as error:
            why = secrets.hide(describe(error))
            await database.run(partial(frontier.close, "interrupted", why, resumable=True))
            raise
        await database.run(frontier.close, "completed")
