"""Selects the targets of a plan that one node of a fleet polls."""

import logging
from dataclasses import replace

from ujin.fleet.shard import Shard
from ujin.jobs.model import Job
from ujin.jobs.targets import Plan
from ujin.store import Database
from ujin.store.shards import ShardStore, StoredShard

logger = logging.getLogger(__name__)


def share_of(plan: Plan, shard: Shard, database: Database, *, has_joined: bool) -> Plan:
    """Return the plan reduced to one shard's targets.

    If the shard differs from last time, its targets get a quiet first poll, since another node may
    have announced them. `has_joined` asks for that on a new node, which has no last time.
    """
    ours, theirs = list[Job](), list[Job]()
    for job in plan.jobs:
        (ours if shard.has(job.host or job.key) else theirs).append(job)
    store, owner = ShardStore(database), database.name_of(plan.path) if plan.path else None
    stored = before = store.get(owner)
    if stored is None or stored[:2] != shard:
        stored = StoredShard(*shard, [job.claim.origin for job in ours if before or has_joined])
        # Forget the hosts that moved away: if one came back, its old baselines would repeat what
        # another node has announced. With the same total, another shard may share this database.
        is_resized = before is not None and before.total != shard.total
        store.put(owner, stored, [job.claim.origin for job in theirs if is_resized])
    quiet = set(stored.quiet)
    ours = [replace(job, quiet_first=True) if job.claim.origin in quiet else job for job in ours]
    logger.info("The shard %s has %d of %d target(s)", shard, len(ours), len(plan.jobs))
    return replace(plan, jobs=ours, shard=shard.number)
