"""Fetches one page with the chosen crawler, and reports all about it in named sections."""

import time
from dataclasses import dataclass
from typing import Any

from scrapy import Request
from scrapy.exceptions import DownloadTimeoutError
from scrapy.http import Response

from ujin.config.secrets import MASK, secrets
from ujin.errors import ConfigError, PollError, Skipped, TooLarge, Unreachable
from ujin.extract.decode import encoding_of
from ujin.extract.urls import clean_url
from ujin.fetch import Fetcher, UrlConfig
from ujin.fetch.replies import page_of
from ujin.handlers.guard import EgressRefused
from ujin.handlers.render import NoBrowserFree, Render
from ujin.scrape.chain import Chain
from ujin.scrape.components import Components
from ujin.scrape.properties.crawlers import BACKENDS, InspectionRequest, described
from ujin.scrape.properties.reading import BodyProperties, md5, rated, read_body
from ujin.scrape.query import ScrapeQuery
from ujin.session import Session
from ujin.sources.platforms import PlatformPage
from ujin.store.baseline import Validators
from ujin.utils.threads import compute

Sections = list[dict[str, Any]]

#: The status codes that are reported for a fetch with no usable reply.
EXCEPTION, NO_CONNECTION, TIMEOUT, TOO_LARGE, UNSUPPORTED, BUSY = 600, 603, 604, 612, 613, 615


@dataclass
class Inspection:
    """The sections that describe one fetch of a page."""

    sections: Sections
    #: The site's reply, if there was one.
    response: Response | None

    def section(self, name: str) -> Any:
        return next(section["data"] for section in self.sections if section["name"] == name)


class _RecordingFetcher(Fetcher):
    """A fetcher that keeps each reply, since an error page and its headers are reported too."""

    def __init__(self, session: Session, config: UrlConfig, meta: dict[str, Any]) -> None:
        super().__init__(session, config)
        self._meta, self.replies = meta, list[Response]()

    async def send(self, request: Request, validators: Validators | None = None) -> Response:
        request.meta.update(self._meta)
        self.replies.append(response := await super().send(request, validators))
        return response


async def inspect_page(
    session: Session, config: UrlConfig, request: InspectionRequest
) -> Inspection:
    """Fetch and describe a page. A failure is reported within; only the egress guard raises."""
    backend, started = BACKENDS[request.crawler], time.monotonic()
    browsers = {"curl": "chrome", "http": None}
    meta = {"impersonate": browsers[backend]} if backend in browsers else {}
    fetcher = _RecordingFetcher(session, config, meta)
    parsed, errors = BodyProperties(rated()), []
    try:
        response: Response | None = await _fetch(fetcher, request, backend)
        status = 0
    except EgressRefused:
        raise
    except (PollError, ConfigError) as error:
        response, status = next(iter(fetcher.replies), None), _status_of(error)
        errors.append(str(error))
    if response is not None:
        page, status = page_of(response), response.status
        try:
            parsed = await fetcher.read(page, read_body, page.content_type, page.url)
        except PollError as error:
            parsed = parsed._replace(media_type=page.content_type, error=str(error))
        if parsed.media_type is None and status < 400:
            status = UNSUPPORTED
            errors = [f"the body is not text, but {page.content_type or 'binary data'}"]
    errors += filter(None, [parsed.error])
    facts: dict[str, Any] = {"status_code": status, "is_valid": not errors}
    facts |= await compute(_facts, fetcher.url, response, parsed)
    facts["crawl_time_s"] = round(time.monotonic() - started, 3)
    properties = await _properties(session, fetcher.url, request, parsed, errors)
    rules = session.resources.rules
    has_login = any(rules.get(url) for url in (fetcher.url, *(r.url for r in fetcher.replies)))
    data = {
        "Properties": properties,
        "Contents": {"Contents": parsed.text},
        "Options": described(request, session.resources.options),
        "Response": facts | ({"errors": list(map(secrets.hide, errors))} if errors else {}),
        "Headers": _headers(response, has_login=has_login),
        "Entries": list(parsed.entries),
    }
    return Inspection([{"name": name, "data": data[name]} for name in data], response)


async def _fetch(fetcher: _RecordingFetcher, request: InspectionRequest, backend: str) -> Response:
    url = fetcher.url
    if backend == "auto":
        components = fetcher.session.resources.shared(Components)
        chain = Chain(
            fetcher, ScrapeQuery(url, ("html",), multi=True), components.config, components.learner
        )
        page = (await chain.run()).page
        return next(reply for reply in fetcher.replies if page and reply.body is page.body)
    if backend in ("http", "curl"):
        await fetcher.get(url)
    else:
        wait = (
            [{"action": "wait_ms", "ms": round(request.delay_s * 1000)}] if request.delay_s else []
        )
        render = Render.parse(
            {"backend": backend, "actions": wait, "queue_secs": request.timeout_s}
        )
        await fetcher.render(render, request.timeout_s + request.delay_s)
    return fetcher.replies[-1]


def _status_of(error: Exception) -> int:
    if isinstance(error, NoBrowserFree) or (isinstance(error, Skipped) and error.retry_after):
        return BUSY
    if isinstance(error.__cause__, DownloadTimeoutError):
        return TIMEOUT
    if isinstance(error, Unreachable):
        return NO_CONNECTION
    if isinstance(error, ConfigError):
        return UNSUPPORTED
    return TOO_LARGE if isinstance(error, TooLarge) else EXCEPTION


def _facts(url: str, response: Response | None, parsed: BodyProperties) -> dict[str, Any]:
    page = page_of(response) if response is not None else None
    body, content_type = (page.body, page.content_type) if page else (b"", "")
    body_is_text = parsed.text and parsed.media_type != "application/pdf"
    return {
        "url": secrets.hide(page.url if page else url),
        "request_url": secrets.hide(url),
        "Content-Type": content_type or parsed.media_type,
        "Content-Length": page and len(body),
        "Charset": encoding_of(body, content_type) if body_is_text else None,
        "Last-Modified": page and page.last_modified,
        "hash": parsed.body_hash and md5(parsed.text),
        "body_hash": parsed.body_hash,
    }


async def _properties(
    session: Session,
    url: str,
    request: InspectionRequest,
    parsed: BodyProperties,
    errors: list[str],
) -> dict[str, Any]:
    properties, platform = (
        dict(parsed.properties),
        PlatformPage.of(url) if request.platforms else None,
    )
    feeds, link = properties.pop("feeds", []), clean_url(url) or url
    declared = properties.pop("link_canonical", None)
    canonical = (platform and platform.canonical) or declared or link
    try:
        feeds = [*await platform.feeds(session), *feeds] if platform else feeds
    except PollError as error:
        errors.append(str(error))
    links = {
        "link": secrets.hide(link),
        "link_request": secrets.hide(request.url),
        "link_canonical": secrets.hide(canonical),
    }
    if feeds:
        properties |= {"feeds": list(dict.fromkeys(feeds)), "feed_url": feeds[0]}
    return links | properties


def _headers(response: Response | None, *, has_login: bool) -> dict[str, str]:
    """Return the headers. The cookies of a site with a rule are masked, as they may be a login."""
    pairs = response.headers.items() if response is not None else ()
    headers = {
        name.decode("latin-1").title(): b", ".join(values).decode(errors="replace")
        for name, values in pairs
    }
    return headers | ({"Set-Cookie": MASK} if has_login and "Set-Cookie" in headers else {})
