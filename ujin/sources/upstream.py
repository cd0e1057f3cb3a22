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

_WORTH_WAITING = 3.0


class _Terms(Config):
    url: Url
    gap: NonNegativeFloat = 0.0


class Upstream:
    """The operator has written its address, so that may be private, whoever asks."""

    def __init__(self, session: Session, name: str, url: str | None = None, **given: str) -> None:
        """`url` is for one that has no usual address. `given` fills the { } of an address."""
        settings, variable = session.resources.settings, f"UJIN_{name.upper()}"
        terms = dict(shipped("platforms")["upstreams"].get(name, {}))
        written = url or lookup(f"{variable}_URL", settings) or terms["url"]
        terms |= {"url": written.replace("{host}", given.get("host", ""))}
        terms["gap"] = lookup(f"{variable}_GAP_SECS", settings) or terms.get("gap")
        try:
            self._terms = _Terms.parse(terms)
        except ConfigError as error:
            raise ConfigError(f"{variable}_…: {error}") from None
        self.name, self.base, self._session = name, self._terms.url.rstrip("/"), session
        self._is_callers = "{host}" in written.split("/")[2] and not session.operator

    async def get(self, path: str, headers: Mapping[str, str] | None = None) -> Page:
        """Its errors begin with its name."""
        try:
            try:
                return await self._get(path, headers)
            except PollError as error:
                if not 0 < (error.retry_after or 0) <= _WORTH_WAITING:
                    raise
                await asyncio.sleep(error.retry_after or 0)
            return await self._get(path, headers)
        except PollError as error:
            again = (
                f"; it may be asked again in {error.retry_after:.0f} s" if error.retry_after else ""
            )
            error.args = (f"{self.name}: {error}{again if error.status else ''}",)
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
        if gap := self._terms.gap:
            gaps = self._session.resources.shared(_Gaps)
            await gaps.setdefault(self.name, RateCaps(1 / gap, None, None)).wait()
        fetcher = Fetcher(self._session, UrlConfig.model_construct(url=self.base, timeout_secs=15))
        fetcher = fetcher if self._is_callers else fetcher.trusting(self.base)
        request = Request(without_credentials(self.base) + path, headers=headers)
        # Their robots.txt is for crawlers, and these are the addresses that they offer to programs.
        return await fetcher.get(request, dont_obey_robotstxt=True, allow_offsite=True)


class _Gaps(dict[str, RateCaps]):
    """The pacing of each third party, by its name."""

    def __init__(self, resources: Resources) -> None:
        super().__init__()
