"""All the SQL. One SQLite file holds a set of targets, their outbox and their hosts."""

from ujin.store.cache import CacheStore
from ujin.store.claims import Claim
from ujin.store.cookies import CookieStore, StoredCookie
from ujin.store.database import MEMORY, Database
from ujin.store.dismissals import Dismissals
from ujin.store.documents import Documents
from ujin.store.history import History, Run
from ujin.store.hosts import SiteStore
from ujin.store.jobs import JobRecord, JobStore
from ujin.store.lease import Lease
from ujin.store.outbox import Outbox, OutboxEntry, PendingEvents, SinkRef
from ujin.store.series import SeriesStore
from ujin.store.snapshots import NewSnapshot, Snapshots
from ujin.store.strategies import StrategyFeedback
from ujin.store.targets import TargetState, TargetStore
from ujin.store.watches import Watches

__all__ = [
    "MEMORY",
    "CacheStore",
    "Claim",
    "CookieStore",
    "Database",
    "Dismissals",
    "Documents",
    "History",
    "JobRecord",
    "JobStore",
    "Lease",
    "NewSnapshot",
    "Outbox",
    "OutboxEntry",
    "PendingEvents",
    "Run",
    "SeriesStore",
    "SinkRef",
    "SiteStore",
    "Snapshots",
    "StoredCookie",
    "StrategyFeedback",
    "TargetState",
    "TargetStore",
    "Watches",
]
