"""One node's share of a plan."""

import logging
from dataclasses import replace

from ujin.fleet.shard import Shard
from ujin.jobs.model import Job
from ujin.jobs.targets import Plan
from ujin.store import Database
from ujin.store.shards import Split, Splits

logger = logging.getLogger(__name__)


def share_of(plan: Plan, shard: Shard, database: Database, *, has_joined: bool) -> Plan:
    """With another shard than before, the targets that it has then get a quiet first poll.

    `has_joined` is for a node that is new, and so cannot tell that others have had them.
    """
    ours, theirs = list[Job](), list[Job]()
    for job in plan.jobs:
        (ours if shard.has(job.host or job.key) else theirs).append(job)
    splits, owner = Splits(database), database.name_of(plan.path) if plan.path else None
    split = before = splits.get(owner)
    if split is None or split[:2] != shard:
        split = Split(*shard, [job.claim.origin for job in ours if before or has_joined])
        # Should a host come back, its old baselines would repeat what another node has announced.
        # With the same total, this may rather be another shard in the same database.
        is_resized = before is not None and before.total != shard.total
        splits.put(owner, split, [job.claim.origin for job in theirs if is_resized])
    quiet = set(split.quiet)
    ours = [replace(job, quiet_first=True) if job.claim.origin in quiet else job for job in ours]
    logger.info("The shard %s has %d of %d target(s)", shard, len(ours), len(plan.jobs))
    return replace(plan, jobs=ours, shard=shard.number)
