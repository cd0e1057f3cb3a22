"""Keeps cookies for the length of one poll, so that no target sees another's.

A site that has a per-domain rule has a jar that lasts, which its targets share. A target with a
browser recipe has one of its own.
"""

from typing import Self

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response

from ujin.handlers.context import BROWSER_JAR, SITE_COOKIES, FetchContext, context_of
from ujin.session.cookies import Jars, new_jar, parse_cookies
from ujin.session.resources import resources_of
from ujin.utils.urls import shares_credentials
from ujin.utils.values import short_hash


class CookiesMiddleware:
    """Scrapy's own has one jar for all, and downloads the public suffix list to guard it."""

    def __init__(self, jars: Jars, accept: bool) -> None:
        self.jars, self.accept = jars, accept

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(
            Jars(resources_of(crawler).database), crawler.settings.getbool("COOKIES_ENABLED")
        )

    async def process_request(self, request: Request) -> None:
        context = context_of(request)
        if context is None or request.meta.get("dont_merge_cookies"):
            return
        written = _take_header(request)
        # The header of a request that comes round again is the one that we built before.
        if (written or request.cookies) and not request.meta.keys() & {
            "redirect_times",
            "proxy_retries",
        }:
            context.cookies.setdefault(request.url, {}).update(written | _attached(request))
        site = request.meta.get(SITE_COOKIES)
        cookies: dict[str, str] = dict(site.given) if site else {}
        for url, given in context.cookies.items():
            if shares_credentials(url, request.url):
                cookies |= given
        name = _lasting_jar(request, context)
        if request.meta.get("render"):
            context.jar = new_jar() if context.jar is None else context.jar
            request.meta[BROWSER_JAR] = await self.jars.get(name) if name else context.jar
        elif jar := await self.jars.get(name) if name else context.jar:
            jar.add_cookie_header(request)
            cookies |= _take_header(request)
        if cookies:
            request.headers["Cookie"] = "; ".join(map("=".join, cookies.items()))

    async def process_response(self, request: Request, response: Response) -> Response:
        has_news = (
            b"Set-Cookie" in response.headers or request.meta.pop(BROWSER_JAR, None) is not None
        )
        if self.accept and has_news and (context := context_of(request)):
            if name := _lasting_jar(request, context):
                (await self.jars.get(name)).extract_cookies(response, request)
                await self.jars.save(name)
            else:
                context.jar = new_jar() if context.jar is None else context.jar
                context.jar.extract_cookies(response, request)
        return response


def _lasting_jar(request: Request, context: FetchContext) -> str | None:
    """Each level has its own, and so has each login: new cookies in a rule start a new one."""
    if (site := request.meta.get(SITE_COOKIES)) is None:
        return context.own_jar and short_hash(context.own_jar, context.operator)
    login = request.headers.get("Authorization", b"") or b""
    return short_hash(*site, context.operator, [*context.cookies.values()], login.decode("latin-1"))


def _take_header(request: Request) -> dict[str, str]:
    header = b";".join(request.headers.pop(b"Cookie", None) or [])
    return parse_cookies(header.decode(errors="replace"))


def _attached(request: Request) -> dict[str, str]:
    given = request.cookies
    pairs = given.items() if isinstance(given, dict) else ((c["name"], c["value"]) for c in given)
    return {_text(name): _text(value) for name, value in pairs}


def _text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
