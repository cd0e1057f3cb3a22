"""Builds the `undelivered` notice, and batches notices so that an outage sends few messages."""

import time
from collections.abc import Sequence
from typing import Any

from ujin.sinks.routing import Outputs
from ujin.store import OutboxEntry, PendingEvents
from ujin.store.addresses import shown, without_secrets
from ujin.store.notices import StuckDelivery
from ujin.utils.values import fingerprint

#: How long a notice waits for others to share its message.
GATHER_SECS = 10.0
#: The pauses after the first, the second and every later message of one outage.
PAUSES = (300.0, 600.0, 900.0)


class NoticeBatcher:
    """Decides when to send one sink its next message of notices.

    An outage that takes watches down all through an hour gives messages at about minutes 0, 5, 15,
    30, 45 and 60. Once a whole pause has passed with no notice, the pauses start over.
    """

    def __init__(self) -> None:
        self._sent_at, self._pause, self._streak = 0.0, 0.0, 0

    def release_at(self, queued_at: float, now: float) -> float:
        """Return when to send a notice. A time after `now` is ignored: the clock was set back."""
        gathered = queued_at + GATHER_SECS if queued_at <= now else now
        return max(gathered, self._sent_at + self._pause if self._sent_at <= now else now)

    def sent(self, queued_at: float, now: float) -> None:
        """Record that a message was sent whose oldest notice was queued at `queued_at`."""
        self._streak = self._streak + 1 if queued_at < self._sent_at + self._pause else 0
        self._sent_at, self._pause = now, PAUSES[min(self._streak, len(PAUSES) - 1)]


def merged(entries: Sequence[OutboxEntry], names: Sequence[str | None]) -> dict[str, Any]:
    """Return several notices as one event. The same notices always give the same `id` and `ts`."""
    notices = [entry.event | {"name": name} for entry, name in zip(entries, names, strict=True)]
    id = fingerprint([notice["id"] for notice in notices])[:32]
    return {"event": "notices", "id": id, "ts": notices[-1].get("ts"), "notices": notices}


def undelivered(stuck: StuckDelivery, outputs: Sequence[Outputs]) -> PendingEvents:
    """Return the notice of an event stuck at one sink, for the other sinks of its targets."""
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
    told = {other.id: other for one in outputs if not one.quiet for other in one.sinks}
    stuck_sinks = [own] if (own := told.pop(sink.id, None)) else []
    return PendingEvents([event], [*told.values()], skipped=stuck_sinks)
