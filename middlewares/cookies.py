"""Keeps cookies for the length of one poll, so that no target sees another's."""

from typing import Self

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.http.cookies import CookieJar

from ujin.handlers.visit import shares_credentials, visit_of


class CookiesMiddleware:
    """Scrapy's own has one jar for all, and downloads the public suffix list to guard it."""

    def __init__(self, accept: bool) -> None:
        self.accept = accept

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler.settings.getbool("COOKIES_ENABLED"))

    def process_request(self, request: Request) -> None:
        visit = visit_of(request)
        if visit is None or request.meta.get("dont_merge_cookies"):
            return
        written = _take_header(request)
        # The header of a redirected request is the one that we built for the hop before.
        if (written or request.cookies) and "redirect_times" not in request.meta:
            visit.cookies.setdefault(request.url, {}).update(written | _attached(request))
        cookies: dict[str, str] = {}
        for url, given in visit.cookies.items():
            if shares_credentials(url, request.url):
                cookies |= given
        if visit.jar:
            visit.jar.add_cookie_header(request)
            cookies |= _take_header(request)
        if cookies:
            request.headers["Cookie"] = "; ".join(map("=".join, cookies.items()))

    def process_response(self, request: Request, response: Response) -> Response:
        if self.accept and b"Set-Cookie" in response.headers and (visit := visit_of(request)):
            visit.jar = visit.jar or CookieJar()
            visit.jar.extract_cookies(response, request)
        return response


def _take_header(request: Request) -> dict[str, str]:
    header = b";".join(request.headers.pop(b"Cookie", None) or []).decode(errors="replace")
    pairs = (pair.strip().partition("=") for pair in header.split(";"))
    return {name: value for name, _, value in pairs if name}


def _attached(request: Request) -> dict[str, str]:
    given = request.cookies
    pairs = given.items() if isinstance(given, dict) else ((c["name"], c["value"]) for c in given)
    return {_text(name): _text(value) for name, value in pairs}


def _text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
