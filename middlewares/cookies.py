"""Keeps cookies for the length of one poll, so that no target sees another's.

A site that has a per-domain rule has a jar that lasts, which its targets share. A target with a
browser recipe has one of its own.
"""

from typing import Self

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response

from ujin.handlers.context import BROWSER_JAR, SITE_COOKIES, FetchContext, context_of
from ujin.session.cookies import StoredJars, new_jar, parse_cookies
from ujin.session.resources import resources_of
from ujin.utils.urls import shares_credentials
from ujin.utils.values import short_hash


class CookiesMiddleware:
    """Replaces Scrapy's own, which has one jar for all and downloads the public suffix list."""

    def __init__(self, jars: StoredJars, accept: bool) -> None:
        self.jars, self.accept = jars, accept

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(
            StoredJars(resources_of(crawler).database), crawler.settings.getbool("COOKIES_ENABLED")
        )

    async def process_request(self, request: Request) -> None:
        context = context_of(request)
        if context is None or request.meta.get("dont_merge_cookies"):
            return
        from_header = _take_header(request)
        # The Cookie header of a redirect or a retry was built here, and is not the user's own.
        is_repeat = request.meta.keys() & {"redirect_times", "proxy_retries"}
        if (from_header or request.cookies) and not is_repeat:
            context.cookies.setdefault(request.url, {}).update(from_header | _attached(request))
        site = request.meta.get(SITE_COOKIES)
        cookies: dict[str, str] = dict(site.given) if site else {}
        for url, given in context.cookies.items():
            if shares_credentials(url, request.url):
                cookies |= given
        name = _stored_jar_name(request, context)
        if request.meta.get("render"):
            context.jar = new_jar() if context.jar is None else context.jar
            request.meta[BROWSER_JAR] = await self.jars.get(name) if name else context.jar
        elif jar := await self.jars.get(name) if name else context.jar:
            jar.add_cookie_header(request)
            cookies |= _take_header(request)
        if cookies:
            request.headers["Cookie"] = "; ".join(map("=".join, cookies.items()))

    async def process_response(self, request: Request, response: Response) -> Response:
        may_set_cookies = (
            b"Set-Cookie" in response.headers or request.meta.pop(BROWSER_JAR, None) is not None
        )
        if self.accept and may_set_cookies and (context := context_of(request)):
            if name := _stored_jar_name(request, context):
                (await self.jars.get(name)).extract_cookies(response, request)
                await self.jars.save(name)
            else:
                context.jar = new_jar() if context.jar is None else context.jar
                context.jar.extract_cookies(response, request)
        return response


def _stored_jar_name(request: Request, context: FetchContext) -> str | None:
    """Return the name of the stored jar that a request uses, if it uses one.

    The operator and callers have separate jars, as has each login: new cookies in a rule start one.
    """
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
