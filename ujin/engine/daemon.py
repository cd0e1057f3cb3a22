"""Runs a plan until it is told to stop, and follows the edits of its file."""

import asyncio
import logging
from collections.abc import Callable
from pathlib import Path

from ujin.config.yamlfile import stamp
from ujin.engine.poller import Poller
from ujin.errors import describe
from ujin.jobs.targets import Plan
from ujin.store import Database, Lease
from ujin.utils.threads import compute
from ujin.utils.values import short_hash

logger = logging.getLogger(__name__)

LOOK_SECS = 0.5


def lease_on(database: Database, paths: list[Path], shard: int | None = None) -> Lease:
    """The duty of polling what these files list."""
    duty = short_hash(*map(database.name_of, paths))[:8]
    return Lease(database, f"{duty}-{shard}" if shard else duty)


async def serve(
    poller: Poller, plan: Plan, reread: Callable[[], Plan], stop: asyncio.Event
) -> None:
    """`poller` is open. `reread` gives the plan anew, once its file has been saved."""
    if plan.path is None:
        await poller.load(plan)
        await poller.run(stop)
        return
    database = poller.resources.database
    lease = lease_on(database, [plan.path], plan.shard)
    if not lease.take():
        logger.warning("another process is serving %s; this one takes over when it ends", plan.path)
    while not lease.take():
        if stop.is_set():
            return
        await asyncio.sleep(LOOK_SECS)
    following = None
    try:
        await database.run(poller.resources.sites.refresh)
        loaded = stamp(plan.path)
        # The file may have been saved while another process had the lease.
        if loaded == plan.stamp or not await _reload(poller, reread):
            await poller.load(plan)
        following = asyncio.create_task(_follow(poller, plan.path, loaded, reread))
        await poller.run(stop)
    finally:
        if following:
            following.cancel()
        lease.release()


async def _follow(poller: Poller, path: Path, loaded: object, reread: Callable[[], Plan]) -> None:
    seen = loaded
    while True:
        await asyncio.sleep(LOOK_SECS)
        before, seen = seen, stamp(path)
        if seen != before or seen == loaded:
            continue  # an editor may still be writing it
        loaded = seen
        await _reload(poller, reread)


async def _reload(poller: Poller, reread: Callable[[], Plan]) -> bool:
    try:
        plan = await compute(reread)
        await poller.load(plan)
    except Exception as error:  # whatever is wrong with this version, the next may be fine
        logger.error("%s; the targets stay as they were", describe(error))
        return False
    logger.info("reread %s: %d target(s)", plan.path, len(plan.jobs))
    return True
