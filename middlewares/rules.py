"""Applies the per-domain rules, and PROXY_URL, to each request of a poll or a scrape."""

import logging
from dataclasses import dataclass, field
from functools import cache
from typing import Self

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import DownloadFailedError, DownloadTimeoutError, NotConfigured
from scrapy.http import Response
from scrapy.utils.httpobj import urlparse_cached

from ujin.config.secrets import without_credentials
from ujin.handlers.base import ProxyFailed
from ujin.handlers.context import SITE_COOKIES, SiteCookies
from ujin.handlers.render import withholds_login
from ujin.proxy import ProxyPool, proxy_cooldowns
from ujin.session.cookies import parse_cookies
from ujin.session.resources import Resources, resources_of
from ujin.session.rules import Rule

logger = logging.getLogger(__name__)

_APPLIED = "ujin_rules"
_FROM_RULE = ("impersonate", "obey_robotstxt", SITE_COOKIES)


@dataclass(slots=True, repr=False)
class _Applied:
    """What the rules gave a request, so that a redirect to another host can be stripped of it."""

    #: The headers and meta keys that the request came with, which beat any rule.
    own_headers: frozenset[bytes]
    own_meta: frozenset[str]
    headers: list[str] = field(default_factory=list)
    pool: tuple[str, ...] = ()
    proxy: str | None = None


class RulesMiddleware:
    """Gives a request the headers, cookies and proxy of its host's rule.

    It has to come before the middlewares that fill in Scrapy's default headers.
    """

    def __init__(self, resources: Resources) -> None:
        self.rules, self.default_pool = resources.rules, resources.options.proxy_url
        self.cooldowns = proxy_cooldowns()
        #: Returns the one pool of a tuple of proxy URLs.
        self.pool_of = cache(lambda urls: ProxyPool(urls, self.cooldowns))

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        resources = resources_of(crawler)
        if not (resources.options.per_host_config_path or resources.options.proxy_url):
            raise NotConfigured
        return cls(resources)

    def process_request(self, request: Request) -> None:
        meta = request.meta
        if meta.get("dont_apply_rules"):
            return
        if _APPLIED not in meta or not meta.keys() & {"redirect_times", "proxy_retries"}:
            meta[_APPLIED] = _Applied(frozenset(request.headers), frozenset(meta))
        applied: _Applied = meta[_APPLIED]
        for name in applied.headers:
            request.headers.pop(name, None)
        for key in set(_FROM_RULE) - applied.own_meta:
            meta.pop(key, None)
        name, rule = self.rules.match(request.url) or ("", None)
        if rule and withholds_login(request):
            rule = rule.model_copy(update={"extra_headers": None, "cookies": None})
            self._apply(name, rule, request, applied)
            del meta[SITE_COOKIES]  # or this login would be stored for every caller
        elif rule:
            self._apply(name, rule, request, applied)
        if "proxy" not in applied.own_meta:
            self._route(rule, request, applied)

    def _apply(self, name: str, rule: Rule, request: Request, applied: _Applied) -> None:
        normkey = request.headers.normkey
        headers = {k: v for k, v in rule.headers.items() if normkey(k) not in applied.own_headers}
        cookie_header = "".join(headers.pop(k) for k in list(headers) if k.lower() == "cookie")
        request.headers.update(headers)
        applied.headers = list(headers)
        cookies = SiteCookies(name, parse_cookies(cookie_header) | (rule.cookies or {}))
        for key, value in zip(
            _FROM_RULE, (rule.browser, rule.respect_robots, cookies), strict=True
        ):
            if value is not None:
                request.meta.setdefault(key, value)

    def _route(self, rule: Rule | None, request: Request, applied: _Applied) -> None:
        proxies = {str(k): v for k, v in ((rule and rule.proxies) or {}).items()}
        pool = (
            proxies.get(urlparse_cached(request).scheme) or proxies.get("all") or self.default_pool
        )
        # The redirects of one page keep to one proxy, unless that is resting.
        if applied.proxy not in pool or self.cooldowns.remaining(applied.proxy):
            applied.proxy = self.pool_of(pool).pick() if pool else None
        if applied.proxy:
            request.meta["proxy"] = applied.proxy
        elif applied.pool:
            request.meta.pop("proxy", None)
        applied.pool = pool

    def process_response(self, request: Request, response: Response) -> Request | Response:
        applied = request.meta.get(_APPLIED)
        if applied and applied.proxy:
            if response.status == 407:
                return self._fail(request, applied, certain=True) or response
            self.cooldowns.succeeded(applied.proxy)
        return response

    def process_exception(self, request: Request, exception: Exception) -> Request | None:
        applied = request.meta.get(_APPLIED)
        if applied and isinstance(exception, DownloadFailedError | DownloadTimeoutError):
            return self._fail(request, applied, certain=isinstance(exception, ProxyFailed))
        return None

    def _fail(self, request: Request, applied: _Applied, *, certain: bool) -> Request | None:
        """Count a proxy's failure. Return a retry if it is `certain` that nothing was sent on."""
        if applied.proxy is None:
            return None
        if self.cooldowns.failed(applied.proxy, certain=certain):
            logger.warning("the proxy %s is put to rest", without_credentials(applied.proxy))
        retries = request.meta.get("proxy_retries", 0) + 1
        if certain and self.pool_of(applied.pool).available() and retries < len(applied.pool):
            return request.replace(meta=request.meta | {"proxy_retries": retries}, dont_filter=True)
        return None
