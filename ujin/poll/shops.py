"""Finds a marketplace's profile, and searches that shop."""

import json
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from unicodedata import normalize
from urllib.parse import quote, quote_plus

from scrapy import Request

from ujin.baseline import Page
from ujin.config import suggest
from ujin.errors import ConfigError, PollError, Skipped
from ujin.extract.products import Product, ShopProfile, read_details, read_products
from ujin.handlers.guard import EgressRefused
from ujin.handlers.render import Backend, Render, lacking
from ujin.options import Options
from ujin.poll.web import Route, download_page
from ujin.runtime import Session
from ujin.secrets import without_credentials
from ujin.store import DetailStore
from ujin.values import encodable, encodable_text, short_hash
from ujin.workers import Limits, workers
from ujin.yamlfile import parse_config, read_config, shipped

_WAIT_MS = 10_000


def find_profile(name: str, inline: Mapping[str, Any], path: str | None) -> ShopProfile:
    """Inline profiles beat the file's, which beat the examples."""
    known, place = shipped("marketplaces"), f"the profile {name!r}"
    if name not in inline and (path := path or os.environ.get("UJIN_MARKETPLACE_PROFILES")):
        options = Options.load()
        text = read_config(Path(path), options, "file of marketplace profiles")
        listed = parse_config(text, path, options, expand=False) or {}
        if not isinstance(listed, Mapping):
            raise ConfigError(f"{path} should map the name of each profile to its keys")
        known, place = known | dict(listed), f"{path}: {place}"
    known = known | dict(inline)
    if name not in known:
        hint = suggest(name, known) or f"; available: {', '.join(known)}"
        raise ConfigError(f"unknown marketplace profile {name!r}{hint}")
    try:
        return ShopProfile.parse(known[name])
    except ConfigError as error:
        raise ConfigError(f"{place}: {error}") from None


def search_url(profile: ShopProfile, term: str) -> str:
    url, domain = profile.search_url, profile.domain
    if "://" in domain:  # its scheme replaces the template's
        url = "{domain}" + url.partition("{domain}")[2] if "{domain}" in url else url
    is_in_query = "?" in url.partition("{query}")[0]
    term = normalize("NFC", encodable_text(term))
    query = quote_plus(term) if is_in_query else quote(term, safe="")
    return url.replace("{domain}", domain.rstrip("/")).replace("{query}", query)


class Shop:
    """For one poll."""

    def __init__(
        self, session: Session, route: Route, profile: ShopProfile, headless: bool | None
    ) -> None:
        self._session, self._route, self._profile = session, route, profile
        self._options, self._headless = session.resources.options, headless
        self._visit, self._requests = route.visit(session, None), 0
        self._details: dict[str, Product] = {}
        #: Why the last search found nothing.
        self.why_none = ""
        renderers: dict[str, Backend] = {
            "obscura": "obscura",
            "browser": self._options.browser_engine,
        }
        usable = [
            name
            for name, backend in renderers.items()
            if not lacking(self._options, backend, operator=session.operator)
        ]
        self._engines: list[str] = (
            ["http", *usable] if profile.engine == "auto" else [profile.engine]
        )

    async def search(self, term: str, most: int) -> list[Product]:
        """Each engine is tried until products appear. The one that finds them is kept."""
        url, failures = search_url(self._profile, term), list[PollError]()
        for engine in self._engines:
            try:
                page = await self._get(url, engine, self._profile.wait_selector)
                products, self.why_none = await self._read(page, read_products, most)
            except PollError as error:
                if isinstance(error, EgressRefused | Skipped) or error.status in (404, 429):
                    raise
                failures.append(error)
                continue
            if products:
                self._engines = self._engines[self._engines.index(engine) :]
                return list(products)
        if failures:  # the engine that failed may be the one that would have found some
            raise failures[0]
        return []

    async def describe(self, product: Product, keep_secs: float | None) -> Product:
        """With `keep_secs`, the details of a product that was seen lately are not fetched again."""
        if product["url"] and (name := product["source_id"]) not in self._details:
            try:
                self._details[name] = await self._fetch_details(product, keep_secs)
            except PollError as error:
                error.args = (f"the page of {name}: {error}",)
                raise
        return product | self._details.get(product["source_id"], {})

    async def _fetch_details(self, product: Product, keep_secs: float | None) -> Product:
        database, now = self._session.resources.database, time.time()
        store, config = DetailStore(database), self._route.config
        login = self._session.operator, config.cookies, config.headers
        key = short_hash(self._profile.model_dump_json(), product["source_id"], *login)
        if not keep_secs or (text := await database.run(store.get, key, now)) is None:
            page = await self._get(product["url"], self._engines[0], None)
            text = encodable(json.dumps(await self._read(page, read_details)))
            if keep_secs:
                await database.run(store.put, key, text, now, now + keep_secs)
        return dict(json.loads(text))

    async def _get(self, url: str, engine: str, wait_for: str | None) -> Page:
        self._requests, limit = self._requests + 1, self._options.max_poll_requests
        if self._requests > limit:
            raise PollError(f"more than {limit} requests in one poll (UJIN_MAX_POLL_REQUESTS)")
        request = Request(without_credentials(url))
        if engine != "http":
            wait = {"action": "wait_for_selector", "selector": wait_for, "timeout_ms": _WAIT_MS}
            actions = [wait] if wait_for and engine != "obscura" else []
            keys = {"backend": engine, "actions": actions, "headless": self._headless}
            request.meta["render"] = Render.parse(keys)
        self._route.sign(request)
        return await download_page(self._session, self._route.prepare(request, self._visit))

    async def _read(self, page: Page, work: Any, *args: object) -> Any:
        asked = page.body, page.content_type, page.url, self._profile, *args
        return await workers.run(Limits.of(self._options), work, *asked)
