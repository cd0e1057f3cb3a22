"""Requests to the third parties of profiles/platforms.yaml, at the addresses that are set."""

import asyncio
from collections.abc import Mapping
from typing import Any

from pydantic import NonNegativeFloat
from scrapy import Request

from ujin.adapt.caps import RateCaps
from ujin.config import Config, Url
from ujin.config.environment import lookup
from ujin.config.secrets import without_credentials
from ujin.config.yamlfile import shipped
from ujin.errors import Broken, ConfigError, PollError
from ujin.extract.decode import decode
from ujin.fetch import Fetcher, UrlConfig
from ujin.session import Session
from ujin.session.resources import Resources
from ujin.store.baseline import Page
from ujin.utils.threads import compute
from ujin.utils.values import parse_json

# A Retry-After of up to this many seconds is waited out, once.
_MAX_WAIT_SECS = 3.0


class _Endpoint(Config):
    url: Url
    gap: NonNegativeFloat = 0.0


class Upstream:
    """A third party's API or site. The operator configures its URL, so that may be private."""

    def __init__(self, session: Session, name: str, url: str | None = None, host: str = "") -> None:
        """`url` is for a party with no usual URL. `host` fills in the {host} of a URL."""
        settings, variable = session.resources.settings, f"UJIN_{name.upper()}"
        keys = dict(shipped("platforms")["upstreams"].get(name, {}))
        template = url or lookup(f"{variable}_URL", settings) or keys["url"]
        keys |= {"url": template.replace("{host}", host)}
        keys["gap"] = lookup(f"{variable}_GAP_SECS", settings) or keys.get("gap")
        try:
            self._endpoint = _Endpoint.parse(keys)
        except ConfigError as error:
            raise ConfigError(f"{variable}_…: {error}") from None
        self.name, self.base, self._session = name, self._endpoint.url.rstrip("/"), session
        self._caller_chose_host = "{host}" in template.split("/")[2] and not session.operator

    async def get(self, path: str, headers: Mapping[str, str] | None = None) -> Page:
        """Fetch a path. The message of a `PollError` begins with the third party's name."""
        try:
            try:
                return await self._get(path, headers)
            except PollError as error:
                if not 0 < (error.retry_after or 0) <= _MAX_WAIT_SECS:
                    raise
                await asyncio.sleep(error.retry_after or 0)
            return await self._get(path, headers)
        except PollError as error:
            wait = error.status and error.retry_after
            hint = f"; it may be asked again in {wait:.0f} s" if wait else ""
            error.args = (f"{self.name}: {error}{hint}",)
            raise

    async def json(self, path: str, headers: Mapping[str, str] | None = None) -> Any:
        page = await self.get(path, {"Accept": "application/json", **(headers or {})})
        try:
            return await compute(parse_json, decode(page.body, page.content_type))
        except (Broken, RecursionError):
            raise self.unreadable("is not JSON") from None

    def unreadable(self, how: str) -> Broken:
        return Broken(f"{self.name}: the reply {how}")

    async def _get(self, path: str, headers: Mapping[str, str] | None) -> Page:
        if gap := self._endpoint.gap:
            caps = self._session.resources.shared(_rate_caps)
            await caps.setdefault(self.name, RateCaps(1 / gap, None, None)).wait()
        fetcher = Fetcher(self._session, UrlConfig.model_construct(url=self.base, timeout_secs=15))
        fetcher = fetcher if self._caller_chose_host else fetcher.trusting(self.base)
        request = Request(without_credentials(self.base) + path, headers=headers)
        # A platform's robots.txt is for crawlers, and these URLs are what it offers to programs.
        return await fetcher.get(request, dont_obey_robotstxt=True, allow_offsite=True)


def _rate_caps(resources: Resources) -> dict[str, RateCaps]:
    """Return the table that holds the pacing of each third party, by name."""
    return {}
