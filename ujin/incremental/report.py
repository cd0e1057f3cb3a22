"""Tells what a run has found: to the file of removed items, to signals and to sinks."""

import time
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from scrapy.crawler import Crawler

from ujin import signals
from ujin.config import absolute
from ujin.diff.report import Diff
from ujin.errors import ConfigError, StoreError
from ujin.incremental.identity import Identifier
from ujin.incremental.options import IncrementalOptions
from ujin.jobs.parse import Defaults, parse_outputs
from ujin.sinks.spiders import delivery_of
from ujin.store import Outbox, PendingEvents, SinkRef
from ujin.store.spider_items import ItemChange, Record, Removal, SpiderItems
from ujin.store.spider_states import SpiderState
from ujin.utils.threads import block, compute
from ujin.utils.values import fingerprint, json_line

#: The most items in one event, and in one transaction.
_BATCH = 500


class RemovedFile:
    """The file of a run's removed items. Its name may have `%(name)s` and `%(time)s` in it."""

    def __init__(self, template: Path, spider: str) -> None:
        now = datetime.now(UTC).replace(microsecond=0).isoformat().replace(":", "-")
        self._path = absolute(str(template).replace("%(name)s", spider).replace("%(time)s", now))

    def clear(self) -> None:
        """Empty the file, so that a run which is killed does not show the last run's removals."""
        with self._explaining():
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._path.write_bytes(b"")

    def append(self, records: Sequence[Record]) -> None:
        with self._explaining(), self._path.open("a", encoding="utf-8") as file:
            file.writelines(f"{json_line(record)}\n" for record in records)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            reason = f"cannot write {self._path}: {error.strerror}"
            raise StoreError(f"UJIN_INCREMENTAL_REMOVED: {reason}") from None


def parse_sinks(options: IncrementalOptions) -> tuple[SinkRef, ...]:
    try:
        return parse_outputs((), options.sinks, Defaults()).sinks
    except ConfigError as error:
        raise ConfigError(f"UJIN_INCREMENTAL_SINKS: {error}") from None


class RunReport:
    """Reports a run's changes, and only then stores them as seen."""

    def __init__(
        self,
        crawler: Crawler,
        state: SpiderState,
        identifier: Identifier,
        sinks: Sequence[SinkRef],
        removed_file: RemovedFile | None,
    ) -> None:
        self._crawler, self._state, self._identifier = crawler, state, identifier
        self._sinks, self._removed_file = sinks, removed_file
        self._run, self._store = state.database.run, SpiderItems(state)
        self._name = crawler.spider.name if crawler.spider else ""
        self._lane = f"{self._name}:incremental"

    async def commit(self, removal: Removal) -> None:
        async for batch in self._batches(removal, exported=False):
            await self._report_removed([change.old for change in batch if change.old is not None])
        is_first, is_told = not self._state.memory.get("committed"), False
        async for batch in self._batches(removal, exported=True):
            if self._sinks and (event := await compute(self._event, batch, is_first)):
                if len(batch) == _BATCH:
                    event["summary"] = f"In all: {self.totals()}"
                # A person gets one message for a run, and a program gets every record.
                sinks = [sink for sink in self._sinks if not (is_told and sink.kind == "notify")]
                await self._post(event, sinks)
                is_told = True
            await self._run(self._store.confirm, batch)
        await self._state.remember(committed=self._state.run)

    async def notify(self, problems: Sequence[str]) -> None:
        """Tell the sinks of a run's problems, or that the last run's problems are over."""
        if self._sinks and (problems or self._state.memory.get("failing")):
            head = {"id": self._id("notice", self._state.run), "job_id": self._name, "url": None}
            news = {"event": "failing", "outcome": "broken", "error": "; ".join(problems)}
            await self._post(
                head | {"ts": time.time()} | (news if problems else {"event": "recovered"}),
                self._sinks,
            )
        await self._state.remember(failing=bool(problems))

    async def deliver(self) -> None:
        """Send what waits in the outbox, also from earlier runs, until a sink is found down."""
        if self._sinks:
            try:
                await self._post(None, ())
            finally:
                await delivery_of(self._crawler).close()

    def totals(self) -> str:
        stats, names = self._crawler.stats, ("new", "changed", "unchanged", "removed")
        return ", ".join(f"{stats.get_value(f'ujin/incremental/items/{n}', 0)} {n}" for n in names)

    async def _batches(self, removal: Removal, exported: bool) -> AsyncIterator[list[ItemChange]]:
        after = 0
        while batch := await self._run(self._store.changes, removal, after, _BATCH, exported):
            yield batch
            after = batch[-1].id

    async def _report_removed(self, records: Sequence[Record]) -> None:
        if self._removed_file:
            await block(self._removed_file.append, records)
        for record in records:
            self._crawler.stats.inc_value("ujin/incremental/items/removed")
            await self._crawler.signals.send_catch_log_async(
                signals.item_removed, item=record, spider=self._crawler.spider
            )

    def _event(self, batch: Sequence[ItemChange], is_first: bool) -> dict[str, Any] | None:
        """Return the event for some changes. Its payload has the new and the changed items."""
        diff, summaries = Diff(summary="", added=[], removed=[], changed=[]), []
        payload = [new for _, _, new in batch if new is not None]
        for _, old, new in batch:
            if old is not None and new is not None:
                found = self._identifier.diff(old, new)
                diff["changed"] += found["changed"]
                summaries += [found["summary"]] * bool(found["changed"])
            elif new is not None:
                diff["added"].append(new)
            elif old is not None:
                diff["removed"].append(old)
        counts = {"more changed": len(summaries[3:]), "added": len(diff["added"])}
        counts["removed"] = len(diff["removed"])
        summaries = summaries[:3] + [f"{n} {what}" for what, n in counts.items() if n]
        if not (payload or diff["removed"]):
            return None
        diff["summary"] = "; ".join(summaries) or f"{len(payload)} exported again"
        return {
            "id": self._id(self._state.memory.get("committed"), diff, [c.id for c in batch]),
            "job_id": self._name,
            "url": None,
            "ts": time.time(),
            "first": is_first,
            "payload": payload,
            "diff": diff,
        }

    def _id(self, *parts: Any) -> str:
        return fingerprint([self._state.name, *parts])[:32]

    async def _post(self, event: dict[str, Any] | None, sinks: Sequence[SinkRef]) -> None:
        session = await delivery_of(self._crawler).open(self._crawler, self._name)
        database = session.resources.database
        await database.run(Outbox(database).readdress, {self._lane: self._sinks})
        if event:
            skipped = [sink for sink in self._sinks if sink not in sinks]
            pending = PendingEvents([event], sinks, skipped=skipped)
            await database.run(Outbox(database).post, self._lane, pending)
        await session.send(signals.events_queued)
