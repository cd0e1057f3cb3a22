"""Runs a plan until it is told to stop, and follows the edits of its file."""

import asyncio
import logging
from collections.abc import Callable
from pathlib import Path

from ujin.engine.poller import Poller
from ujin.errors import UjinError
from ujin.jobs.targets import Plan, stamp
from ujin.store import Lease
from ujin.threads import compute
from ujin.values import short_hash

logger = logging.getLogger(__name__)

_LOOK_SECS = 0.5


async def serve(
    poller: Poller, plan: Plan, reread: Callable[[], Plan], stop: asyncio.Event
) -> None:
    """`poller` is open. `reread` gives the plan anew, once its file has been saved."""
    if plan.path is None:
        await poller.load(plan)
        await poller.run(stop)
        return
    lease = Lease(poller.resources.database, short_hash(str(plan.path.resolve()))[:8])
    if not lease.take():
        logger.warning("another process is serving %s; this one takes over when it ends", plan.path)
    while not lease.take():
        if stop.is_set():
            return
        await asyncio.sleep(_LOOK_SECS)
    following = None
    try:
        await poller.load(plan)
        following = asyncio.create_task(_follow(poller, plan.path, plan.stamp, reread))
        await poller.run(stop)
    finally:
        if following:
            following.cancel()
        lease.release()


async def _follow(poller: Poller, path: Path, loaded: object, reread: Callable[[], Plan]) -> None:
    seen = loaded
    while True:
        await asyncio.sleep(_LOOK_SECS)
        before, seen = seen, stamp(path)
        if seen != before or seen == loaded:
            continue  # an editor may still be writing it
        loaded = seen
        try:
            plan = await compute(reread)
            await poller.load(plan)
        except UjinError as error:
            logger.error("%s; the targets stay as they were", error)
        else:
            logger.info("reread %s: %d target(s)", path, len(plan.jobs))
