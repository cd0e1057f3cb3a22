"""The base of the polling spiders, which run ujin's engine through their own crawler."""

import asyncio
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from scrapy import signals
from scrapy.exceptions import CloseSpider

from ujin.config import Config, Text
from ujin.engine.daemon import serve
from ujin.engine.poller import Poller
from ujin.engine.target import Target
from ujin.errors import UjinError, describe
from ujin.jobs.parse import Defaults
from ujin.jobs.targets import Plan, default_db
from ujin.poll.base import PollResult
from ujin.store import Outbox
from ujin.utils.threads import compute

from .base import BaseSpider


class RunArguments(Config):
    """The spider arguments that every polling spider takes."""

    db: Text | None = None
    daemon: bool = False
    due: bool = False
    quiet_first: bool = False


class PollingSpider(BaseSpider):
    """Sweeps its targets once, or with `daemon` polls them until it is stopped."""

    run_arguments: RunArguments
    #: The spider arguments that are not in `RunArguments`.
    arguments: dict[str, Any]

    _plan: Plan
    _polling: asyncio.Task[None] | None = None

    def plan(self) -> Plan:
        """Return what to poll. Raise `ConfigError` for bad arguments."""
        raise NotImplementedError

    def _share(self, plan: Plan) -> Plan:
        """Return the part of a plan that this process polls. Runs on a thread."""
        return plan

    async def _stop_when_due(self, stop: asyncio.Event) -> None:
        """Set `stop` when a daemon has a reason of its own to stop."""

    def defaults(self) -> Defaults:
        return Defaults(quiet_first=self.run_arguments.quiet_first, settings=self.settings)

    def prepare(self, arguments: dict[str, Any]) -> Path | str | None:
        ours = RunArguments.model_fields
        self.run_arguments = RunArguments.parse({key: getattr(self, key, None) for key in ours})
        self.arguments = {key: value for key, value in arguments.items() if key not in ours}
        self._plan = self.plan()
        self.crawler.signals.connect(self._stop_polling, signals.spider_closed)
        return self.run_arguments.db

    def default_db(self) -> Path:
        return default_db(self._plan.path) if self._plan.path else super().default_db()

    async def start(self) -> AsyncIterator[Any]:
        """Poll, and yield nothing: the engine sends each item through the pipelines itself."""
        # Polling is a task, so that it outlives this method for long enough to save its state.
        if polling := self.begin(lambda: asyncio.create_task(self._poll())):
            self._polling = polling
            try:
                await asyncio.wait([polling])
            finally:
                polling.cancel()  # on shutdown, or Scrapy would wait for every download
        if self._error:
            raise CloseSpider("failed")
        return
        yield

    async def _poll(self) -> None:
        poller = Poller(self.resources)
        poller.listeners.append(self._log_result)
        try:
            async with poller.open(self.crawler):
                plan = self._plan = await compute(self._share, self._plan)
                await (self._serve if self.run_arguments.daemon else self._sweep)(poller, plan)
        except UjinError as error:
            self.fail(error)
        except Exception as error:
            self.logger.exception("Polling has stopped")
            self.fail(UjinError(describe(error)))

    async def _sweep(self, poller: Poller, plan: Plan) -> None:
        """Poll each target once. As in `ujin sweep`, a poll that saw nothing fails the command."""
        await poller.load(plan)
        targets = poller.due() if self.run_arguments.due else poller.enabled()
        missed: list[bool] = []
        try:
            await poller.sweep(targets, lambda _, result: missed.append(result.missed))
        except asyncio.CancelledError:
            if unfinished := len(targets) - len(missed):
                self.logger.warning("Closed with %d poll(s) unfinished and not stored", unfinished)
            raise
        database = self.resources.database
        pending, parked = await database.run(Outbox(database).counts)
        if pending or parked:
            self.logger.warning("%d deliveries are pending, and %d parked", pending, parked)
        if any(missed):
            self.fail(UjinError(f"{sum(missed)} of {len(missed)} target(s) could not be read"))

    async def _serve(self, poller: Poller, plan: Plan) -> None:
        watching = asyncio.create_task(self._stop_when_due(stop := asyncio.Event()))
        try:
            await serve(poller, plan, lambda: self._share(self.plan()), stop)
        finally:
            watching.cancel()

    def _log_result(self, target: Target, result: PollResult) -> None:
        if result.changed:
            news = result.diff["summary"] if result.diff else "first poll"
            self.logger.info("%s changed: %s", target.key, news)
        if result.error:
            self.logger.warning("%s %s: %s", target.key, result.outcome, result.error)

    async def _stop_polling(self) -> None:
        if self._polling:
            if not self._polling.cancelling():
                self._polling.cancel()
            await asyncio.wait([self._polling])
