"""The base of the kinds that fetch a URL."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http.client import responses
from typing import Any, TypeVar

from scrapy import Request
from scrapy.http import Headers, Response
from scrapy.responsetypes import responsetypes

from ujin.adapt.holds import asked_wait
from ujin.baseline import Page, Validators
from ujin.config import Cookies, Duration, HeaderMap, Proxy, Url
from ujin.errors import BLOCKING, Blocked, Broken, PollError
from ujin.extract.challenge import find_challenge
from ujin.extract.decode import decode, sniff
from ujin.extract.document import Document
from ujin.extract.shell import is_shell
from ujin.extract.text import html_to_text
from ujin.extract.walls import blocked_by, find_wall
from ujin.handlers.render import RENDERED, Render
from ujin.handlers.visit import VISIT, Visit, host_of, login_header, shares_credentials
from ujin.poll.source import Source, SourceConfig, Version
from ujin.rules import Rule
from ujin.runtime import Session
from ujin.secrets import without_credentials
from ujin.threads import compute
from ujin.values import short_hash

# As these vendors document them.
_CHALLENGE_HEADERS = {b"Cf-Mitigated": "Cloudflare", b"X-Amzn-Waf-Action": "AWS WAF"}


class NetworkConfig(SourceConfig):
    headers: HeaderMap | None = None
    cookies: Cookies | None = None
    proxy: Proxy | None = None
    timeout_secs: Duration = 20.0
    verify_tls: bool = True


class WebConfig(NetworkConfig):
    url: Url


class Route:
    """How a config says that its URL is to be reached."""

    def __init__(self, config: WebConfig) -> None:
        self.config, self.url = config, without_credentials(config.url)

    def prepare(self, request: Request, visit: Visit) -> Request:
        """Send `request` by the route that the config gives."""
        request.meta[VISIT] = visit
        request.meta.setdefault("download_timeout", self.config.timeout_secs)
        if self.config.proxy:
            request.meta.setdefault("proxy", self.config.proxy)
        return request

    def sign(self, request: Request) -> Request:
        """Add the config's headers and credentials, if the request is for its own origin."""
        headers = login_header(self.config.url) | (self.config.headers or {})
        if headers and shares_credentials(self.url, request.url):
            request.headers.update(headers)
        return request

    def visit(self, session: Session, validators: Validators | None, *more_hosts: str) -> Visit:
        visit = session.visit(host_of(self.url), *more_hosts, verify_tls=self.config.verify_tls)
        visit.validators = validators
        visit.callers_proxy = bool(self.config.proxy) and not session.operator
        if self.config.cookies:
            visit.cookies[Request(self.url).url] = dict(self.config.cookies)
        return visit


W = TypeVar("W", bound=WebConfig)


class WebSource(Source[W]):
    def __init__(self, url: str, *, timeout: float | None = None, **config: Any) -> None:
        super().__init__(**{"url": url, "timeout_secs": timeout, **config})

    @property
    def url(self) -> str:
        return without_credentials(self.config.url)

    @property
    def route(self) -> Route:
        return Route(self.config)

    def default_key(self) -> str:
        return self.url

    def version(self, session: Session) -> Version:
        if (rule := session.resources.rules.get(self.url)) is None:
            return Version(self.rule)
        stand_ins = self.stand_ins(rule)
        reading = short_hash(self.rule, rule.reading.model_dump_json(exclude_defaults=True))
        return Version(reading, short_hash(stand_ins)[:8] if any(stand_ins) else "")

    def stand_ins(self, rule: Rule) -> list[Any]:
        """The parts of a per-domain rule that have it read something other than the plain page."""
        could_render = getattr(self.config, "render", None) is False
        return [could_render and rule.backend == "playwright"]

    def restore(self, validators: Validators) -> Validators:
        url = Request(self.url).url
        is_ours = validators.url == self.redactor.address(url)
        return validators._replace(url=url) if is_ours else validators

    def request(self) -> Request:
        """The request, before the config's headers, cookies and proxy are added."""
        return Request(self.url)

    @property
    def conditional(self) -> bool:
        return True

    def validators(self, pages: Sequence[Page]) -> Validators | None:
        page = pages[0]
        if self.conditional and (page.etag or page.last_modified):
            return Validators(page.url, page.etag, page.last_modified)
        return None

    async def fetch(self, session: Session, validators: Validators | None) -> Sequence[Page]:
        route, visit = self.route, self.visit(session, validators)
        request = route.prepare(route.sign(self.request()), visit)
        if render := self.rendering(session):
            request.meta["render"] = render
        visit.make_conditional(request)
        return [await download_page(session, request)]

    async def follow(
        self, session: Session, visit: Visit, url: str, before: Sequence[Page], meta: dict[str, Any]
    ) -> Page:
        """One of the several pages of a poll, after those `before`. If it fails, the poll does."""
        options, route = session.resources.options, self.route
        if len(before) >= options.max_poll_requests:
            limit = options.max_poll_requests
            raise PollError(f"more than {limit} requests in one poll (UJIN_MAX_POLL_REQUESTS)")
        if sum(len(page.body) for page in before) > options.max_result_bytes:
            limit = options.max_result_bytes
            raise PollError(f"its pages are over {limit} bytes (UJIN_MAX_RESULT_BYTES)")
        request = route.prepare(route.sign(Request(url, meta=meta)), visit)
        visit.make_conditional(request)
        try:
            page = await download_page(session, request)
        except PollError as error:
            if before:
                error.args = (f"{url}: {error}",)
            raise
        visit.validators = None
        return page

    def visit(self, session: Session, validators: Validators | None) -> Visit:
        return self.route.visit(session, validators)

    def rendering(self, session: Session) -> Render | None:
        """How its URL is to be rendered, if it is."""
        return None


def page_rendering(session: Session, url: str, asked: bool) -> Render | None:
    """A rule's backend is for pages alone, and not for a site's feeds or its API."""
    rule = session.resources.rules.get(url)
    if rule and rule.backend == "playwright":
        return Render(backend="browser")
    return Render() if asked else None


def document_of(page: Page) -> Document:
    if (form := sniff(page.body, page.content_type)) in ("json", "pdf", "binary"):
        hint = "; use the api kind" if form == "json" else ""
        raise Broken(f"the body is not HTML{hint}")
    return Document(decode(page.body, page.content_type), page.url)


@contextmanager
def hinting_at_scripts(page: Page, *, rendered: bool) -> Iterator[None]:
    """Say so if what is not found is missing because the page is an empty shell."""
    try:
        yield
    except Broken as error:
        if rendered or not is_shell(Document.of(page.body)):
            raise
        raise Broken(f"{error}; its scripts fill it in, so try render: true") from None


async def download_page(session: Session, request: Request) -> Page:
    response = await session.download(request)
    await check_wall(request, response)
    await check_status(response)
    await check_unknown_status(session, request, response)
    return page_of(response)


async def check_unknown_status(
    session: Session, request: Request, response: Response, *, polling: bool = True
) -> None:
    """obscura cannot tell an error page from any other, so plain HTTP is asked too.

    A site may turn that away and let obscura in. Then the two have different texts.
    """
    if "obscura" not in response.flags:
        return
    plain = await session.download(request.replace(meta=request.meta | {"render": None}))
    try:
        await check_status(plain)
    except PollError as error:
        if error.status == 429 or (polling and not isinstance(error, Blocked)):
            raise
        if await compute(_words, plain) == await compute(_words, response):
            raise


def _words(response: Response) -> list[str]:
    """Without the numbers and ids that an error page has anew each time."""
    text = html_to_text(decode(response.body, page_of(response).content_type))
    return [word for word in text.split() if word.isalpha()]


def page_of(response: Response, request: str = "") -> Page:
    content_type, etag, last_modified = (
        value.decode("latin-1") if (value := response.headers.get(name)) else None
        for name in (b"Content-Type", b"Etag", b"Last-Modified")
    )
    rendered = response.request.meta.get(RENDERED) if response.request else None
    return Page(
        response.body,
        response.url,
        content_type or "",
        response.status,
        etag,
        last_modified,
        request,
        tuple(rendered.gaps) if rendered else (),
        bool(rendered) or b"Content-Length" in response.headers,
    )


def response_of(page: Page, request: Request) -> Response:
    headers = Headers({"Content-Type": page.content_type})
    kind = responsetypes.from_args(headers=headers, url=page.url, body=page.body)
    return kind(page.url, page.status or 200, headers, page.body, request=request)


async def check_wall(request: Request, response: Response) -> None:
    """Raise `Blocked` if the request was redirected to a sign-in or consent page."""
    if response.url == request.url or response.status == 304 or response.status >= 404:
        return
    page = page_of(response)
    if wall := await compute(find_wall, request.url, page.url, page.body, page.content_type):
        raise blocked_by(wall, page.url, page.status)


async def check_status(response: Response) -> None:
    """Raise the failure that a reply stands for, if it stands for one."""
    status, headers = response.status, response.headers
    vendor = next((name for h, name in _CHALLENGE_HEADERS.items() if h in headers), None)
    if not vendor and (status < 300 or status == 304):
        return
    vendor = vendor or await compute(find_challenge, response.body, page_of(response).content_type)
    message = f"HTTP {status} {responses.get(status, '')}".rstrip()
    if vendor:
        message = f"bot challenge ({vendor}), with {message}"
    wait = asked_wait(status, headers.get, time.time())
    error = Blocked if vendor or status in BLOCKING else PollError
    raise error(message, status=status, retry_after=wait)
