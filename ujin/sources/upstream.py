"""Requests to the third parties of profiles/platforms.yaml, at the addresses that are set."""

import asyncio
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode

from scrapy import Request

from ujin.config.secrets import without_credentials
from ujin.errors import Broken, PollError
from ujin.extract.decode import decode
from ujin.fetch import Fetcher, UrlConfig
from ujin.fetch.platforms import Endpoint, PlatformGaps
from ujin.session import Session
from ujin.store.baseline import Page
from ujin.utils.threads import compute
from ujin.utils.values import parse_json

# A Retry-After of up to this many seconds is waited out, once.
_MAX_WAIT_SECS = 3.0

_Fields = Mapping[str, str] | None


class Upstream:
    """A third party's API or site. The operator configures its URL, so that may be private."""

    def __init__(self, session: Session, name: str, url: str | None = None, host: str = "") -> None:
        """`url` is for a party with no usual URL. `host` fills in the {host} of a URL."""
        self._endpoint = Endpoint.named(name, session.resources.settings, url, host)
        self.name, self.base, self._session = name, self._endpoint.url.rstrip("/"), session
        written = Endpoint.named(name, session.resources.settings, url, "host.invalid").url
        self._caller_chose_host = "host.invalid" in written.split("/")[2] and not session.operator

    async def get(self, path: str, headers: _Fields = None, form: _Fields = None) -> Page:
        """Fetch a path, or post a `form` to it. A `PollError` begins with the party's name."""
        try:
            try:
                return await self._get(path, headers, form)
            except PollError as error:
                if not 0 < (error.retry_after or 0) <= _MAX_WAIT_SECS:
                    raise
                await asyncio.sleep(error.retry_after or 0)
            return await self._get(path, headers, form)
        except PollError as error:
            wait = error.status and error.retry_after
            hint = f"; it may be asked again in {wait:.0f} s" if wait else ""
            error.args = (f"{self.name}: {error}{hint}",)
            raise

    async def json(self, path: str, headers: _Fields = None, form: _Fields = None) -> Any:
        page = await self.get(path, {"Accept": "application/json", **(headers or {})}, form)
        try:
            return await compute(parse_json, decode(page.body, page.content_type))
        except (Broken, RecursionError):
            raise self.unreadable("is not JSON") from None

    def unreadable(self, how: str) -> Broken:
        return Broken(f"{self.name}: the reply {how}")

    async def _get(self, path: str, headers: _Fields, form: _Fields) -> Page:
        fetcher = Fetcher(self._session, UrlConfig.model_construct(url=self.base, timeout_secs=15))
        fetcher = fetcher if self._caller_chose_host else fetcher.trusting(self.base)
        request = Request(without_credentials(self.base) + path, headers=headers)
        if form:
            request.headers["Content-Type"] = "application/x-www-form-urlencoded"
            request = request.replace(method="POST", body=urlencode(form))
        async with self._session.resources.shared(PlatformGaps).turn(self.name, self._endpoint.gap):
            # A platform's robots.txt is for crawlers, and it offers these URLs to programs.
            return await fetcher.get(request, dont_obey_robotstxt=True, allow_offsite=True)
