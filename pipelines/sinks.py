"""Each sink as a pipeline for any spider, with the same outbox behind it."""

import asyncio
import logging
import time
import uuid
from typing import TYPE_CHECKING, Any, ClassVar, Self

from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider
from scrapy.signals import spider_closed
from scrapy.utils.asyncio import is_asyncio_available

from ujin import signals
from ujin.config import Config, Text
from ujin.config.secrets import secrets
from ujin.errors import ConfigError, UjinError
from ujin.jobs.parse import Defaults, parse_outputs
from ujin.runtime import internals
from ujin.session import Session
from ujin.sinks.spiders import delivery_of
from ujin.store import Outbox, PendingEvents, SinkRef
from ujin.utils.values import plain

if TYPE_CHECKING:
    from itemadapter import ItemAdapter

logger = logging.getLogger(__name__)


class _SinkPipeline:
    """Queues each item for the sink that `UJIN_<KIND>_SINK` configures, and passes it on."""

    kind: ClassVar[str]

    def __init__(self, crawler: Crawler) -> None:
        self.crawler, self._delivery = crawler, delivery_of(crawler)
        self._setting = f"UJIN_{self.kind.upper()}_SINK"
        self._name = crawler.spider.name if crawler.spider else ""
        self._session: Session | None = None
        self._sinks: tuple[SinkRef, ...] = ()

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    async def open_spider(self) -> None:
        secrets.guard_logs()
        try:
            if not is_asyncio_available():
                raise ConfigError("ujin's pipelines need the asyncio reactor, or no reactor")
            await self._open(self._config())
        except UjinError as error:
            logger.error("ujin: %s: %s", self._setting, error)
            self.crawler.signals.connect(self._fail, spider_closed)
            raise CloseSpider("failed") from None

    def _fail(self) -> None:
        internals.fail_command(self.crawler)

    def _config(self) -> dict[str, Any]:
        try:
            return self.crawler.settings.getdict(self._setting)
        except (TypeError, ValueError):
            raise ConfigError("should be a dict, or the JSON of one") from None

    async def _open(self, config: dict[str, Any]) -> Session:
        self._sinks = parse_outputs((), [{self.kind: config}], Defaults()).sinks
        self._session = await self._delivery.open(self.crawler, self._name)
        database = self._session.resources.database
        await database.run(Outbox(database).readdress, {self._name: self._sinks})
        return self._session

    async def process_item(self, item: Any) -> Any:
        if self._session:
            database = self._session.resources.database
            pending_events = PendingEvents([self._event(plain(self._fields(item)))], self._sinks)
            await database.run(Outbox(database).post, self._name, pending_events)
            await self._session.send(signals.events_queued)
        return item

    def _fields(self, item: Any) -> dict[str, Any]:
        return _adapted(item).asdict()

    def _event(self, item: dict[str, Any]) -> dict[str, Any]:
        if hasattr(self.crawler.spider, "resources") and item.keys() >= {"id", "job_id"}:
            return item  # the item of one of ujin's spiders is an event already
        return {"id": uuid.uuid4().hex, "job_id": self._name, "ts": time.time(), "payload": item}

    async def close_spider(self) -> None:
        await self._delivery.close()


class WebhookPipeline(_SinkPipeline):
    kind = "webhook"


class JsonlPipeline(_SinkPipeline):
    kind = "jsonl"


class CsvPipeline(_SinkPipeline):
    kind = "csv"

    def _fields(self, item: Any) -> dict[str, Any]:
        """Include declared fields that are not set, so that the first item gives every column."""
        return dict.fromkeys(_adapted(item).field_names()) | super()._fields(item)


class NotifyPipeline(_SinkPipeline):
    kind = "notify"


class StdoutPipeline(_SinkPipeline):
    kind = "stdout"


class SqlitePipeline(_SinkPipeline):
    kind = "sqlite"


class _Address(Config):
    host: Text = "127.0.0.1"
    port: int = 8902


class WsPipeline(_SinkPipeline):
    """Broadcasts items on `WS /jobs/events`, which it serves itself while the spider runs."""

    kind = "ws"

    async def _open(self, config: dict[str, Any]) -> Session:
        try:
            from ujin.web.app import add_stream, make_app
            from ujin.web.server import Server
        except ImportError:
            raise ConfigError("this pipeline needs ujin's scrape extra") from None
        address, session = _Address.parse(config), await super()._open({})
        app, stop = make_app("ujin", "A spider's items: WS /jobs/events."), asyncio.Event()
        add_stream(app, "/jobs/events", session.resources.context.hub)
        server = Server(app, address.host, address.port, session.resources.options)
        serving = asyncio.create_task(server.serve(stop))
        self._delivery.stack.push_async_callback(asyncio.wait, [serving])
        self._delivery.stack.callback(stop.set)
        logger.info("Broadcasting items on %s/jobs/events", server.url.replace("http", "ws", 1))
        return session


def _adapted(item: Any) -> "ItemAdapter":
    from itemadapter import ItemAdapter  # which is slow to import, and which polls never need

    return ItemAdapter(item)
