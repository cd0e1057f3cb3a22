"""The source behind `PollSpider`: the items that a spider's callbacks yield for one URL."""

import asyncio
import inspect
import json
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any

from itemadapter import ItemAdapter, is_item
from scrapy import Request, Spider
from scrapy.http import Response
from scrapy.utils.url import url_is_from_any_domain

from ujin.config.environment import Options
from ujin.errors import Blocked, Broken, PollError, describe
from ujin.extract.challenge import find_challenge
from ujin.fetch.escalation import page_rendering
from ujin.fetch.replies import check_status, check_wall, page_of, response_of
from ujin.poll.api import JsonConfig, JsonSource
from ujin.poll.source import Reading
from ujin.runtime import internals
from ujin.session import Session
from ujin.store.baseline import Page, Validators
from ujin.utils.threads import compute
from ujin.utils.urls import host_of
from ujin.utils.values import plain, short_hash

_Get = Callable[[Request, str], Awaitable[Response]]


class CallbackConfig(JsonConfig):
    render: bool = False


class CallbackSource(JsonSource[CallbackConfig]):
    """Its pages are the replies and, last, the items as JSON: callbacks run once per poll."""

    stored_name = "CallbackSource"
    Config = CallbackConfig

    def __init__(self, spider: Spider, url: str, arguments: dict[str, Any], **config: Any) -> None:
        self.spider, self._arguments = spider, arguments
        super().__init__(url, **config)

    def default_key(self) -> str:
        return f"{self.spider.name}:{self.url}"

    def origin(self) -> list[Any]:
        return ["callback", self.spider.name, self.url, plain(self._arguments)]

    @cached_property
    def rule(self) -> str:
        return short_hash(super().rule, _code(self.spider))

    def validators(self, pages: Sequence[Page]) -> Validators | None:
        # A 304 on the first page says nothing of the pages after it.
        return super().validators(pages) if len(pages) == 2 else None

    async def fetch(self, session: Session, validators: Validators | None) -> Sequence[Page]:
        fetcher = self.fetcher(session, *_written_hosts(self.spider))
        pages: dict[str, Page] = {}

        async def get(request: Request, name: str) -> Response:
            if request.method == "GET" and "render" not in request.meta:
                request.meta["render"] = page_rendering(session, request.url, self.config.render)
            response = await fetcher.send(request, None if pages else validators)
            page = pages[name] = page_of(response, name)
            if not _handled(self.spider, request, response.status):
                await check_status(response)
                await fetcher.confirm_status(request, response)
            if vendor := await compute(find_challenge, page.body, page.content_type):
                raise Blocked(f"bot challenge ({vendor})", status=page.status)
            return response

        items = await self._crawl(session, get)
        first = next(iter(pages))
        return [pages.pop(first), *(pages[name] for name in sorted(pages)), items]

    async def revise(self, session: Session, pages: Sequence[Page]) -> Sequence[Page]:
        """Run today's callbacks on the stored replies, if those are all that they ask for."""
        stored = {page.request: page for page in pages[:-1]}

        async def get(request: Request, name: str) -> Response:
            if name not in stored:
                raise PollError("not stored")
            return response_of(stored[name], request)

        with suppress(PollError):
            return [*pages[:-1], await self._crawl(session, get)]
        return pages

    def read(self, pages: Sequence[Page], options: Options) -> Reading:
        items = json.loads(pages[-1].body)
        if not items and not self.config.allow_empty:
            raise Broken("the spider yielded no item (allow_empty = True accepts that)")
        return self.pick(items, None)

    async def _crawl(self, session: Session, get: _Get) -> Page:
        """Follow requests level by level, so that the items come in the same order every time."""
        limit = session.resources.options.max_poll_requests
        items: list[Any] = []
        seen: dict[str, int] = {}
        requests = [Request(self.url, dont_filter=True)]
        while requests:
            named = [(r, name) for r in requests if (name := self._admit(session, r, seen))]
            if sum(seen.values()) > limit:
                raise PollError(f"more than {limit} requests in one poll (UJIN_MAX_POLL_REQUESTS)")
            tasks = [asyncio.create_task(self._step(session, get, *pair)) for pair in named]
            try:
                outputs = [output for step in await asyncio.gather(*tasks) for output in step]
            finally:
                for task in tasks:
                    task.cancel()
            requests = [output for output in outputs if isinstance(output, Request)]
            items += [output for output in outputs if not isinstance(output, Request)]
        return Page(json.dumps(items).encode(), content_type="application/json")

    def _admit(self, session: Session, request: Request, seen: dict[str, int]) -> str | None:
        """A name for the request, unless Scrapy would drop it as offsite or as a duplicate."""
        name = session.crawler.request_fingerprinter.fingerprint(request).hex()
        if not request.dont_filter:
            domains = getattr(self.spider, "allowed_domains", None)
            offsite = domains and not url_is_from_any_domain(f"//{host_of(request.url)}", domains)
            if name in seen or (offsite and not request.meta.get("allow_offsite")):
                return None
        seen[name] = seen.get(name, 0) + 1
        return f"{name}.{seen[name]}"

    async def _step(self, session: Session, get: _Get, request: Request, name: str) -> list[Any]:
        response = await get(request, name)
        if response.status == 304:
            return []
        try:
            calls = internals.call_back(session.crawler, response.request or request, response)
            outputs = [_output(output) async for output in calls if output is not None]
        except Exception as error:  # the user's code, so its traceback is worth a log entry
            await check_wall(request, response)
            self.spider.logger.exception("Error processing %s", response.url)
            raise PollError(f"the callback failed: {describe(error)}") from error
        # A spider that signs in answers such a page with a request, by the form on it.
        if not any(isinstance(output, Request) for output in outputs):
            await check_wall(request, response)
        return outputs


def _output(output: Any) -> Any:
    if isinstance(output, Request):
        return output
    return plain(ItemAdapter(output).asdict() if is_item(output) else output)


def _handled(spider: Spider, request: Request, status: int) -> bool:
    """Whether the spider has asked for replies with this status, and not for every error."""
    return bool(
        request.meta.get("handle_httpstatus_all")
        or status in request.meta.get("handle_httpstatus_list", ())
        or status in getattr(spider, "handle_httpstatus_list", ())
        or status in spider.settings.getlist("HTTPERROR_ALLOWED_CODES")
    )


@lru_cache(maxsize=8)
def _written_hosts(spider: Spider) -> tuple[str, ...]:
    domains = getattr(spider, "allowed_domains", None) or ()
    return tuple({*map(host_of, spider.start_urls), *domains})


@lru_cache(maxsize=8)
def _code(spider: Spider) -> str:
    """A hash of the modules that define the spider, whose edit is an edit of the rule."""
    sources = []
    for base in type(spider).__mro__:
        if base.__module__.partition(".")[0] not in ("ujin", "scrapy", "builtins"):
            with suppress(OSError, TypeError):  # no source, as in an interactive session
                sources.append(inspect.getsource(inspect.getmodule(base) or base))
    return short_hash(sources)
