"""The notices that delivery itself makes, and how long notices for people wait for company."""

import time
from collections.abc import Sequence
from typing import Any

from ujin.sinks.routing import Outputs
from ujin.store import OutboxEntry, PendingEvents
from ujin.store.addresses import shown, without_secrets
from ujin.store.notices import StuckDelivery
from ujin.utils.values import fingerprint

COMPANY_SECS = 10.0
#: The pauses after the first, the second and every later message of one run of trouble.
PAUSES = (300.0, 600.0, 900.0)


class NoticeBatcher:
    """Decides when one sink's next message of notices goes.

    An outage that takes watches down all through an hour gives messages at about minutes 0, 5,
    15, 30, 45 and 60. Once a whole pause has passed with no notice, the pauses start over.
    """

    def __init__(self) -> None:
        self._sent_at, self._pause, self._run = 0.0, 0.0, 0

    def release_at(self, queued_at: float, now: float) -> float:
        """When to send a notice. A time after `now` is from before the clock was set back."""
        company = queued_at + COMPANY_SECS if queued_at <= now else now
        return max(company, self._sent_at + self._pause if self._sent_at <= now else now)

    def sent(self, queued_at: float, now: float) -> None:
        """Note a message whose oldest notice was queued at `queued_at`."""
        self._run = self._run + 1 if queued_at < self._sent_at + self._pause else 0
        self._sent_at, self._pause = now, PAUSES[min(self._run, len(PAUSES) - 1)]


def merged(entries: Sequence[OutboxEntry], names: Sequence[str | None]) -> dict[str, Any]:
    """Several notices as one event. The same notices always give the same `id` and `ts`."""
    notices = [entry.event | {"name": name} for entry, name in zip(entries, names, strict=True)]
    id = fingerprint([notice["id"] for notice in notices])[:32]
    return {"event": "notices", "id": id, "ts": notices[-1].get("ts"), "notices": notices}


def undelivered(stuck: StuckDelivery, outputs: Outputs) -> PendingEvents:
    """The notice that tells a target's other sinks of an event that one has not taken."""
    entry, sink = stuck.entry, stuck.entry.sink
    event = {
        "event": "undelivered",
        "id": fingerprint([entry.target, sink.id, entry.seq, entry.queued_at])[:32],
        "job_id": entry.event.get("job_id"),
        "url": entry.event.get("url"),
        "ts": time.time(),
        "sink": sink.kind,
        "to": shown(sink.config, host_only=True),
        "error": without_secrets(stuck.error, sink.config),
    }
    others = [other for other in outputs.sinks if other.id != sink.id and not outputs.quiet]
    return PendingEvents(
        [event], others, skipped=[one for one in outputs.sinks if one.id == sink.id]
    )
