"""Builds the events that sinks receive.

No id is random, so an event that is repeated after a power cut undid its commit has the same id.
"""

from typing import Any

from ujin.engine.target import Target
from ujin.poll.base import PollResult
from ujin.store.baseline import BaselineVersion
from ujin.utils.values import fingerprint, plain


def change(target: Target, result: PollResult, version: BaselineVersion) -> dict[str, Any]:
    """Return the event for a change. Its values are copies, which pipelines are free to edit."""
    return _head(target, version.number, version.fingerprint) | {
        "fingerprint": result.fingerprint,
        "ts": result.ts,
        "status": result.status,
        "first": result.first,
        "payload": plain(result.payload),
        "regions": plain(result.regions),
        "diff": plain(result.diff),
    }


def notice(target: Target, result: PollResult) -> dict[str, Any]:
    """Return the event that says that a target is failing, or that it has recovered."""
    head = _head(target, "notice", target.notices) | {"ts": result.ts}
    if result.succeeded and not result.missed:
        return {"event": "recovered"} | head
    outcome = "error" if result.incomplete else result.outcome
    return {"event": "failing"} | head | {"outcome": outcome, "error": result.error}


def _head(target: Target, *version: object) -> dict[str, Any]:
    name = fingerprint([target.id, *version])[:32]
    head = {"id": name, "job_id": target.key, "url": target.job.url}
    return head | {"key": target.key} if target.job.keyed_events else head
