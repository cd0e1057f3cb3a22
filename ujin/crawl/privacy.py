"""Decides whether the operator's crawl has used rights that a caller does not have."""

import re

from scrapy import Request

from ujin.config.secrets import secrets
from ujin.crawl.spec import CrawlSpec
from ujin.handlers.lookup import are_public
from ujin.session.rules import Rules
from ujin.utils.urls import host_of

_SESSION_ID = re.compile(r"[?&;](?:\w*sess(?:ion)?_?id\w*|sid)=", re.IGNORECASE)


class Privacy:
    """Tracks whether a crawl is private, so that callers may not read its documents.

    Once a crawl is private it stays so, since the links and cookies that it has gained are too.
    The guard's variables play no part, because the service that callers use may have other ones.
    """

    def __init__(self, spec: CrawlSpec, rules: Rules) -> None:
        self._rules, self._public_hosts = rules, set[str]()
        # Another node of a shared crawl may have a login, and pass on the links that it finds.
        self.is_private = bool(spec.headers or spec.cookies or spec.proxy or spec.redis_url)

    async def note(self, url: str) -> None:
        """Take account of a URL that the crawl starts from or requests."""
        if not self.is_private and not await self._is_public(url):
            self.is_private = True

    def note_request(self, request: Request) -> None:
        """Take account of what a spider has put in a request, which may be a login."""
        has_route = any(request.meta.get(key) for key in ("proxy", "render", "playwright"))
        if request.cookies or request.body or request.headers.keys() - {b"Referer"} or has_route:
            self.is_private = True

    async def _is_public(self, url: str) -> bool:
        # Even an empty rule gives its host a lasting cookie jar, where a recipe may have logged in.
        if self._rules.get(url) or secrets.hide(url) != url or _SESSION_ID.search(url):
            return False
        host = host_of(url)
        if host not in self._public_hosts and await are_public(host) == {True}:
            self._public_hosts.add(host)
        return host in self._public_hosts
