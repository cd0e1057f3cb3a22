"""One node's share of a plan."""

import logging
from dataclasses import replace

from ujin.fleet.shard import Shard
from ujin.jobs.model import Job
from ujin.jobs.targets import Plan
from ujin.store import Database
from ujin.store.shards import Split, Splits
from ujin.values import short_hash

logger = logging.getLogger(__name__)


def share_of(plan: Plan, shard: Shard, database: Database, *, quiet: bool) -> Plan:
    """With another number of shards than before, first polls are quiet.

    They stay so until the list of targets is edited, since a kill may come before they are done.
    `quiet` is for a node that is new, and so cannot tell.
    """
    ours, theirs = list[Job](), list[Job]()
    for job in plan.jobs:
        (ours if shard.has(job.host or job.key) else theirs).append(job)
    splits, owner = Splits(database), database.name_of(plan.path) if plan.path else None
    listed, before = short_hash(sorted(job.key for job in plan.jobs)), splits.get(owner)
    if before is None or before.total != shard.total:
        before = Split(shard.total, listed if before or quiet else None)
        # Should a host come back, its old baselines would repeat what another node has announced.
        splits.put(owner, before, [job.claim.signature for job in theirs])
    if is_quiet := before.quiet_for == listed:
        ours = [replace(job, quiet_first=True) for job in ours]
    note = "; hosts have moved, so first polls announce nothing" * is_quiet
    logger.info("The shard %s has %d of %d target(s)%s", shard, len(ours), len(plan.jobs), note)
    return replace(plan, jobs=ours, shard=shard.number)
