"""Finds a marketplace's profile, and searches that shop."""

import json
import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any
from unicodedata import normalize
from urllib.parse import quote, quote_plus

from ujin.cache import Cache
from ujin.config import suggest
from ujin.config.environment import Options
from ujin.config.secrets import without_credentials
from ujin.config.yamlfile import parse_config, read_config, shipped
from ujin.errors import ConfigError, PollError
from ujin.extract.products import Product, ShopProfile, read_details, read_products
from ujin.fetch import Fetcher
from ujin.fetch.escalation import Escalation
from ujin.handlers.render import Render, lacking
from ujin.store.baseline import Page
from ujin.utils.values import encodable, encodable_text, short_hash

_WAIT_MS = 10_000


def find_profile(name: str, inline: Mapping[str, Any], path: str | None) -> ShopProfile:
    """Return a profile by name. Inline ones beat the file's, which beat the shipped examples."""
    profiles, label = shipped("marketplaces"), f"the profile {name!r}"
    if name not in inline and (path := path or os.environ.get("UJIN_MARKETPLACE_PROFILES")):
        options = Options.load()
        text = read_config(Path(path), options, "file of marketplace profiles")
        listed = parse_config(text, path, options, expand=False) or {}
        if not isinstance(listed, Mapping):
            raise ConfigError(f"{path} should map the name of each profile to its keys")
        profiles, label = profiles | dict(listed), f"{path}: {label}"
    profiles = profiles | dict(inline)
    if name not in profiles:
        hint = suggest(name, profiles) or f"; available: {', '.join(profiles)}"
        raise ConfigError(f"unknown marketplace profile {name!r}{hint}")
    try:
        return ShopProfile.parse(profiles[name])
    except ConfigError as error:
        raise ConfigError(f"{label}: {error}") from None


def search_url(profile: ShopProfile, term: str) -> str:
    url, domain = profile.search_url, profile.domain
    if "://" in domain:  # its scheme replaces the template's
        url = "{domain}" + url.partition("{domain}")[2] if "{domain}" in url else url
    is_in_query = "?" in url.partition("{query}")[0]
    term = normalize("NFC", encodable_text(term))
    query = quote_plus(term) if is_in_query else quote(term, safe="")
    return url.replace("{domain}", domain.rstrip("/")).replace("{query}", query)


class Shop:
    """Searches one marketplace, and reads its product pages, for the length of one poll."""

    def __init__(self, fetcher: Fetcher, profile: ShopProfile, headless: bool | None) -> None:
        self._fetcher, self._profile, self._headless = fetcher, profile, headless
        self._session, self._options = fetcher.session, fetcher.options
        self._details: dict[str, Product] = {}
        #: The reason why the last search found no product.
        self.why_none = ""
        self._engines: list[str] = ["http" if profile.engine == "auto" else profile.engine]
        if profile.engine == "auto":
            if not lacking(self._options, "obscura", operator=self._session.operator):
                self._engines.append("obscura")
            browser = self._options.browser_engine
            if not lacking(self._options, browser, operator=self._session.operator):
                self._engines.append("browser")

    async def search(self, term: str, max_products: int) -> list[Product]:
        """Try each engine until one finds products. Later searches start with that engine."""
        url, escalation = search_url(self._profile, term), Escalation[list[Product]](bool)

        async def search_with(engine: str) -> list[Product]:
            page = await self._get(url, engine, self._profile.wait_selector)
            products, self.why_none = await self._read(page, read_products, max_products)
            return list(products)

        for position, engine in enumerate(self._engines):
            if not escalation.wants_renderer:
                break
            if products := (await escalation.attempt(engine, partial(search_with, engine))).result:
                self._engines = self._engines[position:]
                return products
        for attempt in escalation.attempts.values():
            if attempt.error:  # that engine may be the one that would have found some
                raise attempt.error
        return []

    async def describe(self, product: Product, keep_secs: float | None) -> Product:
        """Add the details from a product's own page, which are cached for `keep_secs`."""
        if product["url"] and (name := product["source_id"]) not in self._details:
            try:
                self._details[name] = await self._fetch_details(product, keep_secs)
            except PollError as error:
                error.args = (f"the page of {name}: {error}",)
                raise
        return product | self._details.get(product["source_id"], {})

    async def _fetch_details(self, product: Product, keep_secs: float | None) -> Product:
        database, config = self._session.resources.database, self._fetcher.config
        cache = Cache[str, Product](
            None, ttl_secs=keep_secs or 0, database=database if keep_secs else None, name="details"
        )
        login = self._session.operator, config.cookies, config.headers
        key = short_hash(self._profile.model_dump_json(), product["source_id"], *login)
        if (details := await cache.load(key)) is None:
            page = await self._get(product["url"], self._engines[0], None)
            details = json.loads(encodable(json.dumps(await self._read(page, read_details))))
            await cache.save(key, details)
        return details

    async def _get(self, url: str, engine: str, wait_for: str | None) -> Page:
        render = None
        if engine != "http":
            wait = {"action": "wait_for_selector", "selector": wait_for, "timeout_ms": _WAIT_MS}
            actions = [wait] if wait_for and engine != "obscura" else []
            render = Render.parse(
                {"backend": engine, "actions": actions, "headless": self._headless}
            )
        return await self._fetcher.get(without_credentials(url), render=render)

    async def _read(self, page: Page, work: Any, *args: object) -> Any:
        return await self._fetcher.read(
            page, work, page.content_type, page.url, self._profile, *args
        )
