"""The last result for each mode and URL: in memory, and on disk if there is a file for that."""

import json
import logging
import time
from typing import NamedTuple

from ujin.errors import StoreError
from ujin.extract.reply import Extract
from ujin.scrape.config import ScrapeConfig
from ujin.store import Database, ScrapeStore
from ujin.store.baseline import Validators

logger = logging.getLogger(__name__)

_MOST_BYTES = 256 * 1024 * 1024


class CachedResult(NamedTuple):
    extract: Extract
    final_url: str
    strategy: str
    fetched_at: float
    #: When the site last confirmed it, which is what it ages from.
    checked_at: float
    validators: Validators | None = None


class Cache:
    def __init__(self, config: ScrapeConfig) -> None:
        self._most, self._ttl = config.cache_max_entries, config.cache_ttl_secs
        #: The least recently checked first.
        self._entries: dict[str, CachedResult] = {}
        self._size = 0
        self._db = Database(config.disk_cache_path) if config.disk_cache_path else None
        if self._db:
            with self._db.reading():
                pass  # a file that cannot be used is better known at the start

    def stats(self) -> dict[str, float]:
        self._trim()
        return {"entries": len(self._entries), "max": self._most, "ttl_secs": self._ttl}

    async def get(self, key: str) -> CachedResult | None:
        self._trim()
        if key in self._entries or self._db is None:
            return self._entries.get(key)
        try:
            return await self._db.run(self._load, self._db, key)
        except StoreError as error:
            logger.error("%s", error)
            return None

    async def put(self, key: str, entry: CachedResult) -> None:
        self._drop(key)
        self._entries[key] = entry
        self._size += len(entry.extract.fields)
        self._trim()
        if self._db:
            try:
                await self._db.run(self._save, self._db, key, entry)
            except StoreError as error:
                logger.error("%s", error)

    def close(self) -> None:
        if self._db:
            self._db.close()

    def _load(self, database: Database, key: str) -> CachedResult | None:
        if not (text := ScrapeStore(database).get(key, time.time() - self._ttl)):
            return None
        extract, *middle, validators = json.loads(text)
        return CachedResult._make(
            [Extract(*extract), *middle, validators and Validators(*validators)]
        )

    def _save(self, database: Database, key: str, entry: CachedResult) -> None:
        since = time.time() - self._ttl
        ScrapeStore(database).put(key, json.dumps(entry), entry.checked_at, since, self._most)

    def _trim(self) -> None:
        while self._entries:
            key, oldest = next(iter(self._entries.items()))
            is_full = len(self._entries) > self._most or self._size > _MOST_BYTES
            if not is_full and oldest.checked_at > time.time() - self._ttl:
                return
            self._drop(key)

    def _drop(self, key: str) -> None:
        if entry := self._entries.pop(key, None):
            self._size -= len(entry.extract.fields)
