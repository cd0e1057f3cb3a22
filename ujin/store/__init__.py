"""All the SQL. One SQLite file holds a set of targets, their outbox and their hosts."""

from ujin.store.claims import Claim
from ujin.store.database import MEMORY, Database
from ujin.store.hosts import SiteStore
from ujin.store.lease import Lease
from ujin.store.outbox import Letter, Outbox, SinkRef
from ujin.store.strategies import StrategyFeedback
from ujin.store.targets import TargetState, TargetStore

__all__ = [
    "MEMORY",
    "Claim",
    "Database",
    "Lease",
    "Letter",
    "Outbox",
    "SinkRef",
    "SiteStore",
    "StrategyFeedback",
    "TargetState",
    "TargetStore",
]
