"""A frontier that several nodes share, on scrapy-redis's queue and duplicate filter.

A link leaves Redis when a node takes it, and is from then on in that node's own database. So a
node that is killed fetches what it had in hand when it is started again.
"""

import asyncio
import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from redis import RedisError
from scrapy import Request, Spider
from scrapy_redis.connection import get_redis
from scrapy_redis.dupefilter import RFPDupeFilter
from scrapy_redis.queue import PriorityQueue

from ujin.config.secrets import secrets
from ujin.crawl.run import CrawlInterrupted
from ujin.errors import ConfigError
from ujin.store import Database
from ujin.store.crawls import CrawlRecord, End, Frontier, FrontierLink
from ujin.store.documents import Owner

logger = logging.getLogger(__name__)

# How long Redis keeps a crawl: one that may go on; one that has ended, for a node that is late.
_UNFINISHED_SECS, _FINISHED_SECS = 7 * 86400, 600
_PULSE_SECS, _SILENCE_SECS = 5, 30
_MOST_REMEMBERED = 50_000


class _Filter(RFPDupeFilter):  # type: ignore[misc]
    def request_fingerprint(self, request: FrontierLink) -> str:
        return request.key


class _Json:
    """In place of pickle, by which whoever can write to Redis could run code on each node."""

    @staticmethod
    def dumps(request: dict[str, Any]) -> str:
        return json.dumps(request["meta"]["link"])

    @staticmethod
    def loads(text: bytes) -> dict[str, Any]:
        return {"url": "data:,", "meta": {"link": FrontierLink(*json.loads(text))}}


class SharedFrontier(Frontier):
    is_shared = True

    def __init__(
        self, database: Database, crawl: CrawlRecord, url: str, name: str, budget: int
    ) -> None:
        super().__init__(database, crawl.id)
        try:
            self._redis = get_redis(url=url, socket_timeout=30, socket_connect_timeout=5)
        except ValueError:
            raise ConfigError("redis_url should look like redis://HOST:6379/0") from None
        names = ("queue", "met", "taken", "counts", "busy")
        self._keys = queue, met, taken, *_ = [f"ujin:crawl:{name}:{part}" for part in names]
        self._totals, self._busy = self._keys[3:]
        self._queue = PriorityQueue(self._redis, Spider("ujin"), queue, _Json)
        self._met, self._taken = _Filter(self._redis, met), _Filter(self._redis, taken)
        # The same when it resumes, so that its silence is then forgotten.
        self._budget, self._node = budget, repr(crawl.started_at)
        #: The links in hand, each of which has been charged to the budget.
        self._charged: set[str] = set()
        # Most links are on every page, and need not cost a round trip each time.
        self._offered: set[str] = set()
        with _reaching_redis():
            if self.counts.total() and not self._redis.exists(met):
                raise CrawlInterrupted(
                    "Redis has forgotten this crawl; to start afresh, give a new crawl_id"
                )

    def add(self, links: Sequence[FrontierLink]) -> None:
        if len(self._offered) > _MOST_REMEMBERED:
            self._offered.clear()
        with _reaching_redis():
            for link in links:
                if not (
                    link.key in self._offered or self._redis.sismember(self._met.key, link.key)
                ):
                    self._push(link)  # first, since a link that is queued twice is taken once
                    self._met.request_seen(link)
                self._offered.add(link.key)

    def _push(self, link: FrontierLink) -> None:
        self._queue.push(Request("data:,", priority=round(link.rank * 1000), meta={"link": link}))

    def take(self, count: int) -> list[FrontierLink]:
        links = super().take(count)  # those that it had in hand when it was stopped
        with _reaching_redis():
            waiting, (spent, _) = len(self._queue), self._spent()
            # Before it takes any, or another node might find nobody at work and leave.
            if links or (waiting and spent < self._budget):
                self._say_busy()
            while waiting and len(links) < count and (link := self._pop()):
                links.append(link)
            self._charged.update(link.key for link in links)
            if links:
                self._keep_for(_UNFINISHED_SECS)
            self.counts["waiting"] = len(self._queue)
        return links

    def _pop(self) -> FrontierLink | None:
        if self._redis.hincrby(self._totals, "pages") <= self._budget:
            while request := self._queue.pop():
                link: FrontierLink = request.meta["link"]
                if self.claim(link):  # unless a redirect has had it
                    return link
        self._redis.hincrby(self._totals, "pages", -1)
        return None

    def claim(self, link: FrontierLink) -> bool:
        with _reaching_redis():
            is_new = not self._taken.request_seen(link)
        # What a redirect has led this node to may be waiting here again, after a stop.
        return super().claim(link) if is_new else self.retake(link)

    def finish(
        self,
        route: Sequence[FrontierLink],
        end: End,
        error: str | None,
        links: Sequence[FrontierLink],
        document: tuple[dict[str, Any], Sequence[str], Owner] | None,
    ) -> None:
        self.add(links)
        super().finish(route, end, error, (), document)
        keys = {link.key for link in route} & self._charged
        self._charged -= keys
        with _reaching_redis():
            if keys and end in ("passed", "refused"):
                self._redis.hincrby(self._totals, "pages", -1)
            if redirects := len(route) - (end != "passed"):
                self._redis.hincrby(self._totals, "redirects", redirects)

    def redirects(self) -> int:
        with _reaching_redis():
            return self._spent()[1]

    def may_get_more(self) -> bool:
        with _reaching_redis():
            self._redis.zrem(self._busy, self._node)
            return bool(self._redis.zcount(self._busy, self._now() - _SILENCE_SECS, "+inf"))

    def leave(self) -> None:
        with suppress(RedisError):  # then they stay in hand, as after a kill
            for link in self.in_hand():
                self._redis.srem(self._taken.key, link.key)
                if link.key in self._charged:  # and not only where a redirect has led
                    self._redis.hincrby(self._totals, "pages", -1)
                self._push(link)
                self.forget(link)
            self._charged.clear()
            self._redis.zrem(self._busy, self._node)

    def close(self, status: str, error: str | None = None, *, resumable: bool = False) -> None:
        super().close(status, error, resumable=resumable)
        if resumable:
            return
        with suppress(RedisError):
            if self._redis.zcount(self._busy, "-inf", self._now() - _SILENCE_SECS):
                logger.warning(
                    "a node has fallen silent; run it again for the pages it had in hand"
                )
            elif not (self.counts["stored"] or self.counts["failed"]):
                logger.info("other nodes have had every page; to crawl again, give a new crawl_id")
            if self._redis.zcard(self._busy):
                return
            if self.counts["failed"] == self._spent()[0]:  # so a retry repeats no page
                self._redis.delete(*self._keys)
            elif not 0 <= self._redis.ttl(self._met.key) <= _FINISHED_SECS:
                self._keep_for(_FINISHED_SECS)

    async def pulse(self) -> None:
        """Until it is cancelled, tell the others that this node is still at work."""
        while True:
            await asyncio.sleep(_PULSE_SECS)
            with suppress(RedisError):  # the crawl itself meets that, and reports it
                await self._db.run(lambda: self._say_busy() if self._charged else None)

    def _say_busy(self) -> None:
        self._redis.zadd(self._busy, {self._node: self._now()})

    def _keep_for(self, seconds: int) -> None:
        with self._redis.pipeline(transaction=False) as batch:
            for key in self._keys:
                batch.expire(key, seconds)
            batch.execute()

    def _spent(self) -> list[int]:
        return [int(count or 0) for count in self._redis.hmget(self._totals, "pages", "redirects")]

    def _now(self) -> int:
        """By Redis's clock, since those of the nodes may differ."""
        return int(self._redis.time()[0])


@contextmanager
def _reaching_redis() -> Iterator[None]:
    try:
        yield
    except RedisError as error:
        raise CrawlInterrupted(secrets.hide(f"Redis: {error}")) from None
