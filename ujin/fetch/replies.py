"""Judges a Scrapy response, and converts between it and the `Page` that ujin reads and stores."""

import string
import time
from http.client import responses
from urllib.parse import quote

from scrapy import Request
from scrapy.http import Headers, Response
from scrapy.responsetypes import responsetypes

from ujin.adapt.freshness import max_age
from ujin.adapt.holds import asked_wait
from ujin.errors import BLOCKING, Blocked, PollError, Unreachable
from ujin.extract.challenge import find_challenge
from ujin.extract.decode import decode
from ujin.extract.text import absolute, html_to_text
from ujin.extract.walls import blocked_by, find_wall
from ujin.handlers.render import RENDERED
from ujin.store.baseline import Page
from ujin.utils.threads import compute

# As these vendors document them.
_CHALLENGE_HEADERS = {b"Cf-Mitigated": "Cloudflare", b"X-Amzn-Waf-Action": "AWS WAF"}


class Moved(PollError):
    """A redirect that was not followed, so that a crawl can tell if it has had that page."""

    def __init__(self, location: str, *, status: int | None = None) -> None:
        super().__init__("it has moved")
        self.location = location
        self.keeps_method, self.is_permanent = status in (307, 308), status in (301, 308)


def check_redirect(response: Response) -> None:
    """Raise `Moved` if a reply is a redirect."""
    if response.status in (301, 302, 303, 307, 308) and (to := response.headers.get("Location")):
        location = absolute(quote(to, safe=string.punctuation), response.url)
        raise Moved(location, status=response.status)


def plain_words(response: Response) -> list[str]:
    """Return a page's words, without the numbers and ids that differ on each error page."""
    text = html_to_text(decode(response.body, page_of(response).content_type))
    return [word for word in text.split() if word.isalpha()]


def page_of(response: Response, request: str = "") -> Page:
    # Each lookup in `Headers` spells the name anew, which takes longer than this copy.
    headers: dict[bytes, list[bytes]] = dict(dict.items(response.headers))
    content_type, etag, last_modified = (
        values[-1].decode("latin-1") or None if (values := headers.get(name)) else None
        for name in (b"Content-Type", b"Etag", b"Last-Modified")
    )
    caching = headers.get(b"Cache-Control")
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
        bool(rendered) or b"Content-Length" in headers,
        (max_age(b",".join(caching), response.headers.get(b"Age")) or 0.0) if caching else 0.0,
        rendered.screenshot if rendered else None,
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


def is_outage(error: PollError) -> bool:
    """Return whether the host, and not the page, is at fault."""
    status = error.status or 0
    return isinstance(error, Unreachable) or status == 429 or status >= 500
