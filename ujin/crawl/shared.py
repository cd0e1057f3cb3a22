"""A frontier that several nodes share, on scrapy-redis's priority queue and duplicate filter.

scrapy-redis forgets a request as it pops it, so a kill would lose that request. Here one Lua
script pops a request and leases it to the node. The lease ends when the page's links are queued.
If the node falls silent first, any other node puts the request back in the queue.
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
from ujin.store.crawls import CALLBACK_RANK, CrawlRecord, End, Frontier, FrontierLink, NewDocument
from ujin.utils.values import short_hash

logger = logging.getLogger(__name__)

# How long Redis keeps a crawl that may go on, and one that has ended, for a node that is late.
_UNFINISHED_SECS, _FINISHED_SECS = 7 * 86400, 600
_HEARTBEAT_SECS, _SILENCE_SECS = 5, 30
# Scrapy's priorities are whole numbers, and ranks have three decimals.
_PRIORITY_PER_RANK = 1000

# `seen` has each link that was ever queued, and `taken` each one that is leased or done. A lease
# is [node, pages charged, queue entry, queue score]. A redirect's target is charged no page.
_KEYS = ("queue", "seen", "taken", "leases", "totals", "heartbeats")
_PRELUDE = f"""
local {", ".join(_KEYS)} = unpack(KEYS)
local node, now = ARGV[1], tonumber(redis.call('TIME')[1])
local function lease(id, ...)
    if redis.call('SADD', taken, id) == 0 then return false end
    redis.call('HSET', leases, id, cjson.encode({{node, ...}}))
    redis.call('ZADD', heartbeats, now, node)
    return true
end
"""
_SCRIPTS = {
    # Lease the best request, unless it is a page and the budget of pages is spent.
    "pop": """
        while true do
            local entry, score = unpack(redis.call('ZRANGE', queue, 0, 0, 'WITHSCORES'))
            if not entry then return nil end
            local pages = -tonumber(score) < tonumber(ARGV[3]) and 1 or 0
            local spent = tonumber(redis.call('HGET', totals, 'pages') or 0)
            if pages == 1 and spent >= tonumber(ARGV[2]) then return nil end
            redis.call('ZREM', queue, entry)
            if lease(entry:match('^%S+'), pages, entry, score) then
                redis.call('HINCRBY', totals, 'pages', pages)
                return entry
            end
        end""",
    "claim": "return lease(ARGV[2], 0, ARGV[3], ARGV[4])",
    # End the node's leases on some links, and give their charge back if they were not pages.
    "release": """
        redis.call('HINCRBY', totals, 'redirects', ARGV[3])
        for i = 4, #ARGV do
            local held = cjson.decode(redis.call('HGET', leases, ARGV[i]) or '[]')
            if held[1] == node then
                redis.call('HDEL', leases, ARGV[i])
                if ARGV[2] == '1' and held[2] == 1 then
                    redis.call('HINCRBY', totals, 'pages', -1)
                end
            end
        end""",
    # Requeue the leases of this node and of silent nodes. Count the leases and the queue.
    "requeue": """
        local all = redis.call('HGETALL', leases)
        for i = 1, #all, 2 do
            local holder, pages, entry, score = unpack(cjson.decode(all[i + 1]))
            local heard = tonumber(redis.call('ZSCORE', heartbeats, holder) or 0)
            if holder == node or heard < now - tonumber(ARGV[2]) then
                redis.call('HDEL', leases, all[i])
                redis.call('SREM', taken, all[i])
                redis.call('ZADD', queue, score, entry)
                if pages == 1 then redis.call('HINCRBY', totals, 'pages', -1) end
            end
        end
        return {#all / 2, redis.call('ZCARD', queue)}""",
    "heartbeat": "redis.call('ZADD', heartbeats, 'XX', now, node)",
}


class _Filter(RFPDupeFilter):  # type: ignore[misc]
    def request_fingerprint(self, request: Request) -> str:
        return short_hash(request.meta["link"].key)


class _Json:
    """Serialises requests in place of pickle, by which a writer to Redis could run code."""

    @staticmethod
    def dumps(request: dict[str, Any]) -> str:
        link = request["meta"]["link"]
        return f"{short_hash(link.key)} {json.dumps(link)}"

    @staticmethod
    def loads(entry: bytes) -> FrontierLink:
        return FrontierLink(*json.loads(entry.partition(b" ")[2]))


class SharedFrontier(Frontier):
    """Keeps the waiting links in Redis, and this node's outcomes in its own database."""

    is_shared = True

    def __init__(
        self, database: Database, crawl: CrawlRecord, url: str, name: str, max_pages: int
    ) -> None:
        super().__init__(database, crawl.id)
        try:
            self._redis = get_redis(url=url, socket_timeout=30, socket_connect_timeout=5)
        except ValueError:
            raise ConfigError("redis_url should look like redis://HOST:6379/0") from None
        self._keys = {part: f"ujin:crawl:{name}:{part}" for part in _KEYS}
        self._scripts = {n: self._redis.register_script(_PRELUDE + s) for n, s in _SCRIPTS.items()}
        self._queue = PriorityQueue(self._redis, Spider("ujin"), self._keys["queue"], _Json)
        self._seen = _Filter(self._redis, self._keys["seen"])
        # A node keeps its name when it resumes, so it need not wait for its own leases to lapse.
        self._max_pages, self._node = max_pages, repr(crawl.started_at)
        with _reaching_redis():
            if self.counts.total() and not self._redis.exists(self._seen.key):
                raise CrawlInterrupted(
                    "Redis has forgotten this crawl; to start afresh, give a new crawl_id"
                )
        self._run("requeue", _SILENCE_SECS)

    def _run(self, script: str, *args: object) -> Any:
        with _reaching_redis():
            return self._scripts[script]([*self._keys.values()], [self._node, *args])

    def _are_seen(self, keys: Sequence[str]) -> list[int]:
        with _reaching_redis(), self._redis.pipeline(transaction=False) as batch:
            for key in keys:
                batch.sismember(self._seen.key, short_hash(key))
            return list(batch.execute())

    def useful(self, links: Sequence[FrontierLink]) -> list[FrontierLink]:
        seen = self._are_seen([link.key for link in links])
        return [link for link, is_seen in zip(links, seen, strict=True) if not is_seen]

    def too_deep(self, bound: str) -> int:
        return self._are_seen(self.keys_in(bound)).count(0)

    def add(self, links: Sequence[FrontierLink]) -> None:
        # The first of several requests for one page wins, as in Scrapy.
        for link in self.useful([*{link.key: link for link in reversed(links)}.values()]):
            request = Request(link.url, priority=_priority(link), meta={"link": link})
            with _reaching_redis():
                self._queue.push(request)  # first, since a link that is queued twice is taken once
                self.enqueued += not self._seen.request_seen(request)

    def take(self, count: int, max_pages: int) -> list[FrontierLink]:
        links, budget = list[FrontierLink](), self._max_pages if max_pages else 0
        while len(links) < count and (
            entry := self._run("pop", budget, CALLBACK_RANK * _PRIORITY_PER_RANK)
        ):
            if super().claim(link := _Json.loads(entry)):
                links.append(link)
            else:  # this node stored the page, and was killed before it could end the lease
                self._run("release", 0, 0, short_hash(link.key))
        with _reaching_redis():
            if links:
                self._keep_for(_UNFINISHED_SECS)
            self.counts["waiting"] = len(self._queue)
        return links

    def claim(self, link: FrontierLink) -> bool:
        entry = _Json.dumps({"meta": {"link": link}})
        if not self._run("claim", short_hash(link.key), entry, -_priority(link)):
            return False
        if not (is_new := super().claim(link)):
            self._run("release", 0, 0, short_hash(link.key))
        return is_new

    def finish(
        self,
        route: Sequence[FrontierLink],
        end: End,
        error: str | None,
        links: Sequence[FrontierLink],
        document: NewDocument | None,
    ) -> None:
        self.add(links)
        super().finish(route, end, error, (), document)
        is_free, redirects = end in ("passed", "refused"), len(route) - (end != "passed")
        self._run("release", int(is_free), redirects, *(short_hash(link.key) for link in route))

    def redirects(self) -> int:
        return self._total("redirects")

    def may_get_more(self) -> bool:
        leases, waiting = self._run("requeue", _SILENCE_SECS)
        # The last busy node may have queued links, and ended its lease, since this node looked.
        return bool(leases) or waiting != self.counts["waiting"]

    def leave(self) -> None:
        with suppress(CrawlInterrupted):  # then the leases lapse, as after a kill
            self._run("requeue", _SILENCE_SECS)

    def close(self, status: str, error: str | None = None, *, resumable: bool = False) -> None:
        super().close(status, error, resumable=resumable)
        if resumable:
            return
        if not (self.counts["stored"] or self.counts["failed"]):
            logger.info("other nodes have had every page; to crawl again, give a new crawl_id")
        with suppress(RedisError, CrawlInterrupted):
            if self._redis.exists(self._keys["leases"]):
                return
            if self.counts["failed"] == self._total("pages"):  # so a retry repeats no page
                self._redis.delete(*self._keys.values())
            elif not 0 <= self._redis.ttl(self._seen.key) <= _FINISHED_SECS:
                self._keep_for(_FINISHED_SECS)

    async def heartbeat(self) -> None:
        """Tell the other nodes that this one is alive, until this is cancelled."""
        while True:
            await asyncio.sleep(_HEARTBEAT_SECS)
            with suppress(CrawlInterrupted):  # the crawl itself meets that error, and reports it
                await self._db.run(self._run, "heartbeat")

    def _keep_for(self, seconds: int) -> None:
        with self._redis.pipeline(transaction=False) as batch:
            for key in self._keys.values():
                batch.expire(key, seconds)
            batch.execute()

    def _total(self, name: str) -> int:
        with _reaching_redis():
            return int(self._redis.hget(self._keys["totals"], name) or 0)


def _priority(link: FrontierLink) -> int:
    return round(link.rank * _PRIORITY_PER_RANK)


@contextmanager
def _reaching_redis() -> Iterator[None]:
    try:
        yield
    except RedisError as error:
        raise CrawlInterrupted(secrets.hide(f"Redis: {error}")) from None
