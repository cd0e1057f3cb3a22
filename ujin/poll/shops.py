"""Finds a marketplace's profile, and searches that shop."""

import json
import os
import time
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any
from unicodedata import normalize
from urllib.parse import quote, quote_plus

from ujin.config import suggest
from ujin.config.environment import Options
from ujin.config.secrets import without_credentials
from ujin.config.yamlfile import parse_config, read_config, shipped
from ujin.errors import ConfigError, PollError
from ujin.extract.products import Product, ShopProfile, read_details, read_products
from ujin.fetch import Fetcher
from ujin.fetch.escalation import Escalation
from ujin.handlers.render import Backend, Render, lacking
from ujin.store import DetailStore
from ujin.store.baseline import Page
from ujin.utils.values import encodable, encodable_text, short_hash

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

    def __init__(self, fetcher: Fetcher, profile: ShopProfile, headless: bool | None) -> None:
        self._fetcher, self._profile, self._headless = fetcher, profile, headless
        self._session, self._options = fetcher.session, fetcher.options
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
            if not lacking(self._options, backend, operator=self._session.operator)
        ]
        self._engines: list[str] = (
            ["http", *usable] if profile.engine == "auto" else [profile.engine]
        )

    async def search(self, term: str, most: int) -> list[Product]:
        """Each engine is tried until products appear. The one that finds them is kept."""
        url, escalation = search_url(self._profile, term), Escalation[list[Product]](bool)

        async def search_with(engine: str) -> list[Product]:
            page = await self._get(url, engine, self._profile.wait_selector)
            products, self.why_none = await self._read(page, read_products, most)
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
        store, config = DetailStore(database), self._fetcher.config
        login = self._session.operator, config.cookies, config.headers
        key = short_hash(self._profile.model_dump_json(), product["source_id"], *login)
        if not keep_secs or (text := await database.run(store.get, key, now)) is None:
            page = await self._get(product["url"], self._engines[0], None)
            text = encodable(json.dumps(await self._read(page, read_details)))
            if keep_secs:
                await database.run(store.put, key, text, now, now + keep_secs)
        return dict(json.loads(text))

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
