"""What every polling spider does: run the engine through its own crawler."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from scrapy import Spider, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider
from scrapy.settings import BaseSettings
from scrapy.utils.asyncio import is_asyncio_available

import ujin
from ujin import internals
from ujin.addon import configure_polling
from ujin.config import Config, Text
from ujin.engine.daemon import serve
from ujin.engine.poller import Poller
from ujin.engine.target import Target
from ujin.errors import ConfigError, UjinError, describe
from ujin.jobs.parse import Defaults
from ujin.jobs.targets import Pace, Plan, default_db
from ujin.options import Options
from ujin.plugins import plugins
from ujin.poll.base import PollResult
from ujin.runtime import Resources
from ujin.secrets import secrets
from ujin.store import Outbox


class RunArguments(Config):
    db: Text | None = None
    daemon: bool = False
    due: bool = False
    quiet_first: bool = False


class BaseSpider(Spider):
    """Sweeps its targets once, or with `daemon` polls them until it is stopped."""

    resources: Resources
    options: Options
    run_arguments: RunArguments
    #: The spider arguments that are not in `RunArguments`, nor scrapyd's own.
    arguments: dict[str, Any]

    _polling: asyncio.Task[None] | None = None
    _plan: Plan | None = None
    _fault: UjinError | None = None

    def plan(self) -> Plan:
        """What to poll. Raises `ConfigError` for bad arguments."""
        raise NotImplementedError

    def defaults(self) -> Defaults:
        return Defaults(quiet_first=self.run_arguments.quiet_first)

    def pace(self) -> Pace:
        """The limits for a plan that has no file to give them."""
        settings, names = self.settings, {"rate": "UJIN_RATE", "burst": "UJIN_BURST"}
        if settings.getpriority("CONCURRENT_REQUESTS") and settings.getint("CONCURRENT_REQUESTS"):
            names["concurrency"] = "CONCURRENT_REQUESTS"
        return Pace.parse({key: settings.get(name) for key, name in names.items()})

    @classmethod
    def update_settings(cls, settings: BaseSettings) -> None:
        super().update_settings(settings)
        with suppress(ConfigError):  # from_crawler reports it
            configure_polling(settings, cls.custom_settings or {}, Options.load(settings))

    @classmethod
    def from_crawler(cls, crawler: Crawler, *args: Any, **kwargs: Any) -> Self:
        spider = super().from_crawler(crawler, *args, **kwargs)
        secrets.guard_logs()
        try:
            spider._prepare(kwargs)
        except UjinError as error:
            spider._fault = error
        crawler.signals.connect(spider._stop_polling, signals.spider_closed)
        crawler.signals.connect(spider._report_fault, signals.engine_stopped)
        return spider

    def _prepare(self, kwargs: dict[str, Any]) -> None:
        settings = self.settings
        if not is_asyncio_available():
            raise ConfigError("ujin's spiders need the asyncio reactor, or no reactor")
        self.options = Options.load(settings)
        # Again, since `scrapy crawl` has put each -s setting back over what we had added to it.
        configure_polling(settings, self.custom_settings or {}, self.options)
        ours = RunArguments.model_fields
        self.run_arguments = RunArguments.parse(
            {k: kwargs.get(k, getattr(self, k, None)) for k in ours}
        )
        self.arguments = {k: v for k, v in kwargs.items() if k not in ours and k[0] != "_"}
        plugins.load(self.options.plugins_dir)
        plan = self._plan = self.plan()
        db = self.run_arguments.db or settings.get("UJIN_DB")
        db = db or (default_db(plan.path) if plan.path else self.options.default_db(self.name))
        self.resources = Resources.of_project(db, self.options, settings)

    async def start(self) -> AsyncIterator[Any]:
        """Yields nothing: the engine waits on each item that it puts through the pipelines."""
        secrets.guard_logs()  # again, since Scrapy has replaced its log handler
        if self._plan and not self._fault:
            # A task of its own, which outlives this method for long enough to save its state.
            self._polling = asyncio.create_task(self._poll(self._plan))
            try:
                await asyncio.wait([self._polling])
            finally:
                self._polling.cancel()  # on shutdown, or Scrapy would wait for every download
            if not self._polling.cancelled():
                self._polling.result()
        if self._fault:
            self.logger.error("ujin: %s", self._fault)
            raise CloseSpider("failed")
        return
        yield

    async def _poll(self, plan: Plan) -> None:
        database, poller = self.resources.database, Poller(self.resources)
        home = Path(ujin.__file__).parent
        self.logger.info("ujin %s (%s), with state in %s", ujin.__version__, home, database.path)
        poller.listeners.append(self._log_result)
        try:
            async with poller.open(self.crawler):
                if self.run_arguments.daemon:
                    await serve(poller, plan, self.plan, asyncio.Event())
                    return
                await poller.load(plan)
                targets = poller.due() if self.run_arguments.due else poller.roster.targets.values()
                await poller.sweep(targets)
                pending, parked = await database.run(Outbox(database).counts)
                if pending or parked:
                    self.logger.warning("%d deliveries are pending, and %d parked", pending, parked)
        except UjinError as error:
            self._fault = error
        except Exception as error:
            self.logger.exception("Polling has stopped")
            self._fault = UjinError(describe(error))

    def _log_result(self, target: Target, result: PollResult) -> None:
        if result.changed:
            news = result.diff["summary"] if result.diff else "first poll"
            self.logger.info("%s changed: %s", target.key, news)
        elif result.error:
            log = self.logger.info if result.ok else self.logger.warning
            log("%s %s: %s", target.key, result.outcome, result.error)

    async def _stop_polling(self) -> None:
        if self._polling:
            if not self._polling.cancelling():
                self._polling.cancel()
            await asyncio.wait([self._polling])

    def _report_fault(self) -> None:
        if self._fault:
            internals.fail_command(self.crawler)


def structured(name: str, value: Any) -> Any:
    """A spider argument as a list or a map, if it is the JSON of one. Arguments are strings."""
    if not isinstance(value, str) or not value.lstrip().startswith(("[", "{")):
        return value
    try:
        return json.loads(value)
    except ValueError as error:
        if name in ("selectors", "exclude", "ignore"):
            return value  # one selector or regex, such as [data-price]
        raise ConfigError(f"the argument {name!r} is not valid JSON: {error}") from None
