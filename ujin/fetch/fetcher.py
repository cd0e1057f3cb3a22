"""Prepares requests, sends them through the session's crawler, and judges the replies."""

from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import replace
from typing import Any, Self, TypeVar

from scrapy import Request
from scrapy.http import Response

from ujin.config import Config, Cookies, Duration, HeaderMap, Proxy, Url
from ujin.config.secrets import without_credentials
from ujin.errors import Blocked, PollError
from ujin.fetch.platforms import PlatformGaps, platform_of_feed
from ujin.fetch.replies import check_status, check_wall, page_of, plain_words
from ujin.handlers.context import FETCH_CONTEXT, VALIDATORS, apply_validators
from ujin.handlers.moves import current_moves
from ujin.handlers.render import RENDERED, Render, Rendered
from ujin.runtime.workers import Limits, workers
from ujin.session import Session, any_session
from ujin.session.rules import Rule
from ujin.store.baseline import Page, Validators
from ujin.utils.threads import compute
from ujin.utils.urls import host_of, login_header, shares_credentials

T = TypeVar("T")


class FetchConfig(Config):
    """The config keys that say how a URL is requested."""

    headers: HeaderMap | None = None
    cookies: Cookies | None = None
    proxy: Proxy | None = None
    timeout_secs: Duration = 20.0
    verify_tls: bool = True


class UrlConfig(FetchConfig):
    """A URL, and how it is requested. Parsing it applies a caller's limits on addresses."""

    url: Url


class Fetcher:
    """Makes the requests of one poll or scrape, which share their cookies and their trust.

    The config's headers and cookies, and a login in its URL, go only to that URL's origin. Other
    requests get just its proxy and timeout. If the session is the operator's, that URL's host
    and the `trusted` hosts may have private addresses.

    A fetcher that is `polling` has a limit on its requests, and never takes obscura's word that
    a page is no error page.
    """

    def __init__(
        self,
        session: Session,
        config: UrlConfig,
        *,
        trusted: Iterable[str] = (),
        polling: bool = False,
    ) -> None:
        self.session, self.options = session, session.resources.options
        self.config, self.polling, url = config, polling, config.url
        self.url = without_credentials(url)
        self._headers = login_header(url) | (config.headers or {})
        self._request_count = 0
        self.context = session.new_context(host_of(url), *trusted, verify_tls=config.verify_tls)
        self.context.callers_proxy = bool(config.proxy) and not session.operator
        self.context.moves = current_moves.get() if polling else None
        if config.cookies:
            self.context.cookies[Request(self.url).url] = dict(config.cookies)

    @property
    def rule(self) -> Rule | None:
        """The per-domain rule for its URL."""
        return self.session.resources.rules.get(self.url)

    def trusting(self, url: str) -> Self:
        """Return a copy that may reach the host of `url`, which the operator has configured."""
        fetcher = copy(self)
        fetcher.context = replace(self.context, trusted=self.context.trusted | {host_of(url)})
        return fetcher

    def prepare(self, request: Request, validators: Validators | None = None) -> Request:
        """Give a request the config's headers, timeout and proxy, and make it conditional."""
        if self._headers and shares_credentials(self.url, request.url):
            request.headers.update(self._headers)
        request.meta[FETCH_CONTEXT] = self.context
        request.meta.setdefault("download_timeout", self.config.timeout_secs)
        if self.config.proxy:
            request.meta.setdefault("proxy", self.config.proxy)
        request.meta[VALIDATORS] = validators
        apply_validators(request)
        return request

    async def send(self, request: Request, validators: Validators | None = None) -> Response:
        """Prepare and download a request, and return the reply whatever its status."""
        self._request_count += 1
        if self.polling and self._request_count > (limit := self.options.max_poll_requests):
            raise PollError(f"more than {limit} requests in one poll (UJIN_MAX_POLL_REQUESTS)")
        request, resources = self.prepare(request, validators), self.session.resources
        platform = platform_of_feed(request.url, resources.settings)
        # A request to a host that is on hold is refused at once, and so needs no turn.
        if platform is None or resources.limiter.held_for(host_of(request.url)):
            return await self.session.download(request)
        async with resources.shared(PlatformGaps).turn(*platform, polling=self.polling):
            return await self.session.download(request)

    async def get(
        self, target: str | Request = "", validators: Validators | None = None, **meta: Any
    ) -> Page:
        """Download a URL or a request, by default its own URL. `meta` is added to the request's.

        Raises `PollError` unless the reply is a success, or a 304 that `validators` asked for.
        """
        request = self.request(target, **meta)
        return page_of(await self._download(request, validators, self.polling))

    async def render(
        self, render: Render, seconds: float, url: str = "", *, confirm_status: bool = False
    ) -> tuple[Page, Rendered]:
        """Render a page, and return it with the renderer's report."""
        request = self.request(url, render=render, download_timeout=seconds)
        response = await self._download(request, None, self.polling or confirm_status)
        return page_of(response), request.meta[RENDERED]

    def request(self, target: str | Request = "", **meta: Any) -> Request:
        try:
            request = target if isinstance(target, Request) else Request(target or self.url)
        except ValueError:
            raise PollError("it is not a valid URL") from None
        request.meta.update(meta)
        return request

    async def read(self, page: Page, reader: Callable[..., T], *args: object) -> T:
        """Call `reader(page.body, *args)` in a worker process, which is killed if it hangs."""
        try:
            return await workers.run(Limits.of(self.options), reader, page.body, *args)
        except PollError as error:
            error.status = page.status
            raise

    async def confirm_status(self, request: Request, response: Response) -> None:
        """Ask plain HTTP for the status of a page that obscura rendered, since obscura gives none.

        A site may turn plain HTTP away and let obscura in. Then the two have different texts.
        """
        if "obscura" not in response.flags:
            return
        plain = await self.session.download(request.replace(meta=request.meta | {"render": None}))
        try:
            await check_status(plain)
        except PollError as error:
            if error.status == 429 or (self.polling and not isinstance(error, Blocked)):
                raise
            if await compute(plain_words, plain) == await compute(plain_words, response):
                raise

    async def _download(
        self, request: Request, validators: Validators | None, confirm_status: bool
    ) -> Response:
        try:
            response = await self.send(request, validators)
            await check_wall(request, response)
            await check_status(response)
            if confirm_status:
                await self.confirm_status(request, response)
        except PollError as error:
            error.url = self.context.reached
            raise
        if response.status == 304 and validators is None:
            raise PollError.uncached()
        return response


async def fetch(url: str, *, render: bool = False, **config: Any) -> Page:
    """Download one URL as a poll would. The keywords are the keys of `FetchConfig`.

    Within a poll it uses the running engine, and otherwise a crawler that lasts for this call.
    """
    checked = UrlConfig.parse(config | {"url": url})
    async with any_session() as session:
        fetcher = Fetcher(session, checked, polling=True)
        return await fetcher.get(render=Render() if render else None)
