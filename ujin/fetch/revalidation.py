"""Stores a spider's responses, asks whether they still hold, and rebuilds them after a 304.

This is no HTTP cache: a response never counts as fresh by its age or its Cache-Control.
"""

from contextlib import suppress
from email.utils import parsedate_to_datetime

from scrapy import Request
from scrapy.http import Headers, Response, TextResponse
from scrapy.responsetypes import responsetypes

from ujin.store.baseline import Validators
from ujin.store.spider_pages import ResponseHead, StoredResponse
from ujin.utils.values import short_hash

#: The flag of a response whose body came from the store.
STORED = "stored"

# These differ from run to run, and seldom choose what a page says.
_SESSION_HEADERS = {"cookie", "authorization", "user-agent", "referer", "accept-encoding"}
# A 304 has no body, so whatever it says about one is not about the stored body.
_BODY_HEADERS = (b"Content-Length", b"Content-Type", b"Content-Encoding", b"Transfer-Encoding")
_OWN_CONDITIONS = (b"If-None-Match", b"If-Modified-Since", b"Range")


def is_rendered(request: Request) -> bool:
    return bool(request.meta.get("playwright") or request.meta.get("render"))


def has_conditions(request: Request) -> bool:
    """Whether a request is conditional already, or asks for a part of the body."""
    return any(name in request.headers for name in _OWN_CONDITIONS)


def to_stored(request: Request, response: Response) -> StoredResponse | None:
    """Return a response as it is stored, or None if it may be cut or could not be rebuilt."""
    kind = responsetypes.from_args(headers=response.headers, url=response.url, body=response.body)
    if kind is not type(response) or {"dataloss", "download_stopped"} & set(response.flags):
        return None
    headers = {
        name.decode("latin-1"): [value.decode("latin-1") for value in values]
        for name, values in response.headers.items()
    }
    sets_cookie = headers.pop("Set-Cookie", None) is not None
    # With no length, a cut body looks whole. A 304 would then keep the cut for good.
    if "partial" in response.flags and not response.body.rstrip().endswith((b">", b"}", b"]")):
        return None
    encoding = response.encoding if isinstance(response, TextResponse) else None
    variant = _variant(request, headers)
    head = ResponseHead(response.url, response.status, headers, encoding, variant, sets_cookie)
    return StoredResponse(head, response.body)


def fits(request: Request, head: ResponseHead) -> bool:
    """Whether a request asks for the variant that is stored, by the headers that Vary names."""
    return _variant(request, head.headers) == head.variant


def validators_for(request: Request, head: ResponseHead) -> Validators | None:
    """Return what makes a request conditional on a stored response that fits it, if it can be.

    A page's scripts may fetch what changes, so a 304 says nothing of a rendered page.
    """
    varied = _varied(head.headers)
    if request.method != "GET" or head.status != 200 or is_rendered(request) or "*" in varied:
        return None
    etag, modified, date = (
        head.headers.get(name, [""])[0] or None for name in ("Etag", "Last-Modified", "Date")
    )
    # A date cannot tell one visitor's page from another's, nor two edits within its second.
    if varied & {"cookie", "authorization"} or not _is_earlier(modified, date):
        modified = None
    return Validators(head.url, etag, modified) if etag or modified else None


def lacks_cookie(request: Request, reply: Response, head: ResponseHead) -> bool:
    """Whether a 304 leaves the spider without the session that the whole page would open."""
    return (
        head.sets_cookie and b"Set-Cookie" not in reply.headers and b"Cookie" not in request.headers
    )


def rebuild(stored: StoredResponse, reply: Response) -> Response:
    """Return a stored response with the headers that a 304 has brought, such as Set-Cookie."""
    head, headers = stored.head, Headers(stored.head.headers, encoding="latin-1")
    headers.update({k: v for k, v in reply.headers.items() if k not in _BODY_HEADERS})
    kind = responsetypes.from_args(headers=headers, url=head.url, body=stored.body)
    return kind(
        head.url,
        status=head.status,
        headers=headers,
        body=stored.body,
        flags=[*reply.flags, STORED],
        request=reply.request,
        certificate=reply.certificate,
        ip_address=reply.ip_address,
        protocol=reply.protocol,
        **{"encoding": head.encoding} if issubclass(kind, TextResponse) else {},
    )


def _varied(headers: dict[str, list[str]]) -> set[str]:
    return {name.strip().lower() for line in headers.get("Vary", ()) for name in line.split(",")}


def _variant(request: Request, headers: dict[str, list[str]]) -> str:
    names = sorted(_varied(headers) - _SESSION_HEADERS)
    return short_hash([(name, repr(request.headers.getlist(name))) for name in names])


def _is_earlier(modified: str | None, date: str | None) -> bool:
    if modified and date:
        with suppress(ValueError, TypeError):
            return parsedate_to_datetime(modified) < parsedate_to_datetime(date)
    return True
