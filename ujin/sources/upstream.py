"""Requests to the third parties of profiles/platforms.yaml, at the addresses that are set."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

from pydantic import NonNegativeFloat
from scrapy import Request
from scrapy.http import Headers

from ujin.adapt.caps import RateCaps
from ujin.baseline import Page
from ujin.config import Config, Url
from ujin.errors import Broken, ConfigError, PollError
from ujin.extract.decode import decode
from ujin.handlers.visit import VISIT, host_of
from ujin.options import lookup
from ujin.poll.web import check_status, page_of
from ujin.runtime import Session
from ujin.threads import compute
from ujin.values import parse_json
from ujin.yamlfile import shipped

_TIMEOUT_SECS = 15.0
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
        is_callers = "{host}" in written.split("/")[2] and not session.operator
        self.trusted = frozenset(() if is_callers else [host_of(self.base)])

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
            gaps = self._session.resources.gaps
            await gaps.setdefault(self.name, RateCaps(1 / gap, None, None)).wait()
        visit = self._session.visit()
        visit.trusted = self.trusted
        # Their robots.txt is for crawlers, and these are the addresses that they offer to programs.
        meta = {VISIT: visit, "download_timeout": _TIMEOUT_SECS, "dont_obey_robotstxt": True}
        request = Request(self.base + path, headers=headers, meta=meta | {"allow_offsite": True})
        response = await self._session.download(request)
        try:
            await check_status(response)
        except PollError as error:
            if error.status in (403, 429):
                error.retry_after = error.retry_after or quota_wait(response.headers, time.time())
            raise
        return page_of(response)


def quota_wait(headers: Headers, now: float) -> float | None:
    """Until a quota that is spent is renewed.

    Brave gives seconds, for each of its windows. Reddit gives seconds, GitHub a Unix time, and
    Mastodon a date.
    """
    limits, left, resets = (
        (headers.get(f"X-RateLimit-{name}") or b"").decode("latin-1").split(",")
        for name in ("Limit", "Remaining", "Reset")
    )
    waits = []
    for limit, remaining, reset in zip([*limits, *[""] * len(left)], left, resets, strict=False):
        with suppress(ValueError):
            if limit.strip() != "0" and float(remaining) < 1:  # a limit of 0 is none
                moment = (
                    datetime.fromisoformat(reset.strip()).timestamp()
                    if ":" in reset
                    else float(reset)
                )
                waits.append(moment - now if moment > 1e9 else moment)
    return min(max(0.1, *waits), 31 * 86400) if waits else None
