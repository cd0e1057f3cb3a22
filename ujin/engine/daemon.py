"""Polls the targets of a file until it is told to stop, and follows the file's edits."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from ujin.config.reloader import CHECK_SECS, Reloader
from ujin.engine.poller import Poller
from ujin.jobs.targets import Plan
from ujin.store import Database, Lease
from ujin.utils.threads import compute
from ujin.utils.values import short_hash

logger = logging.getLogger(__name__)


def lease_on(database: Database, paths: list[Path], shard: int | None = None) -> Lease:
    """Return the lease that lets one process at a time poll the jobs of these files."""
    duty = short_hash(*map(database.name_of, paths))[:8]
    return Lease(database, f"{duty}-{shard}" if shard else duty)


async def serve(
    poller: Poller, plan: Plan, reread: Callable[[], Plan], stop: asyncio.Event
) -> None:
    """Poll `plan` with an open poller until `stop`. `reread` loads the plan after an edit."""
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
        await asyncio.sleep(CHECK_SECS)
    reloader = Reloader("the targets stay as they were")

    async def reload() -> bool:
        with reloader.logging_errors():
            edited = await compute(reread)
            await poller.load(edited)
            logger.info("reread %s: %d target(s)", edited.path, len(edited.jobs))
            return True
        return False

    async def follow_edits() -> None:
        while True:
            await asyncio.sleep(CHECK_SECS)
            if reloader.was_saved():
                await reload()

    with ExitStack() as stack:
        stack.callback(lease.release)
        await database.run(poller.resources.sites.refresh)
        reloader.watch(plan.path)
        # The file may have been saved while another process had the lease.
        if reloader.stamps[plan.path] == plan.stamp or not await reload():
            await poller.load(plan)
        stack.callback(asyncio.create_task(follow_edits()).cancel)
        await poller.run(stop)
