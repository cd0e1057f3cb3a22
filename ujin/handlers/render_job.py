"""The input that every renderer takes."""

from dataclasses import dataclass
from functools import cached_property

from scrapy import Request
from scrapy.exceptions import DownloadCancelledError
from scrapy.http import HtmlResponse
from scrapy.http.cookies import CookieJar

from ujin.handlers.base import ConnectionPlan, too_large
from ujin.handlers.context import BROWSER_JAR, context_of
from ujin.handlers.guard import EgressGuard
from ujin.handlers.proxy import CheckingProxy
from ujin.handlers.render import RENDERED, Render, Rendered
from ujin.session.cookies import parse_cookies
from ujin.utils.urls import host_of
from ujin.utils.values import encodable_text

# The browser sets these headers itself, for each resource that it loads.
_BROWSERS_OWN = (
    "accept",
    "cache-control",
    "connection",
    "cookie",
    "host",
    "if-",
    "priority",
    "referer",
    "sec-",
    "upgrade-insecure-requests",
    "user-agent",
)
# These headers describe the server's reply, but not the page that its scripts have built.
_STALE = ("content-", "etag", "last-modified", "location", "set-cookie", "transfer-encoding")


@dataclass(repr=False)
class RenderJob:
    """One request to render, with its options, credentials and egress rules."""

    request: Request
    render: Render
    plan: ConnectionPlan
    guard: EgressGuard
    #: The seconds that the page has to load.
    timeout: float

    @property
    def host(self) -> str:
        return host_of(self.request.url)

    @property
    def operator(self) -> bool:
        context = context_of(self.request)
        return context is None or context.operator

    def header(self, name: str) -> str:
        return next((value for key, value in self.plan.headers if key.lower() == name), "")

    @cached_property
    def headers(self) -> dict[str, str]:
        """The headers that the user configured, which are sent only to the URL's origin."""
        return {k: v for k, v in self.plan.headers if not k.lower().startswith(_BROWSERS_OWN)}

    @property
    def cookies(self) -> dict[str, str]:
        return parse_cookies(self.header("cookie"))

    @property
    def jar(self) -> CookieJar | None:
        jar: CookieJar | None = self.request.meta.get(BROWSER_JAR)
        return jar

    @property
    def has_credentials(self) -> bool:
        return bool(self.headers or self.cookies or self.jar)

    def proxy(self, address: str = "") -> CheckingProxy:
        context = context_of(self.request)
        trusted = set(context.trusted if context else ())
        if context and context.operator:  # the operator also wrote the recipe's URLs
            urls = (step.get("url") for step in self.render.actions if step.get("action") == "goto")
            trusted |= {_host(url) for url in urls if isinstance(url, str)}
        return CheckingProxy(self.guard, trusted, self.plan, address)

    def response(
        self, url: str, html: str, status: int, headers: dict[str, str], rendered: Rendered
    ) -> HtmlResponse:
        body, limit = encodable_text(html).encode(), self.plan.limit
        if limit and len(body) > limit:
            raise DownloadCancelledError(too_large(limit))
        self.request.meta[RENDERED] = rendered
        kept = {k: v.split("\n") for k, v in headers.items() if not k.lower().startswith(_STALE)}
        kept["Content-Type"] = ["text/html; charset=utf-8"]
        return HtmlResponse(url, status=status, headers=kept, body=body, flags=[rendered.backend])


def _host(url: str) -> str:
    try:
        return host_of(url)
    except ValueError:
        return ""
