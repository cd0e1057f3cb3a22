"""The keys and values that ujin puts in `request.meta` for its middlewares and handlers."""

from dataclasses import dataclass, field
from typing import NamedTuple

from scrapy import Request
from scrapy.http.cookies import CookieJar

from ujin.handlers.moves import Moves

FETCH_CONTEXT = "ujin_context"
#: The `Validators` of a conditional request.
VALIDATORS = "ujin_validators"
SITE_COOKIES = "ujin_site_cookies"
#: The cookie jar of a rendered request. The browser starts with its cookies and updates it.
BROWSER_JAR = "ujin_browser_jar"


class SiteCookies(NamedTuple):
    """The cookies that a per-domain rule gives a request."""

    #: The host that the rule is listed under.
    site: str
    given: dict[str, str]


@dataclass(slots=True, repr=False)
class FetchContext:
    """The trust and the cookies that all requests of one poll or scrape share."""

    #: Hosts from the operator's own config, which may have private addresses.
    trusted: frozenset[str]
    verify_tls: bool = True
    #: Whether a caller chose the proxy, which then has to pass the guard like any address.
    callers_proxy: bool = False
    operator: bool = True
    #: Whether any reply has arrived. From then on a hold fails the poll instead of skipping it.
    begun: bool = False
    #: The last URL that was requested, after any redirects.
    reached: str | None = None
    #: The user's cookies, by the URL that they were given for.
    cookies: dict[str, dict[str, str]] = field(default_factory=dict)
    #: The cookies that servers have set.
    jar: CookieJar | None = None
    #: The name of the stored jar of a target whose browser recipe may log in.
    own_jar: str | None = None
    #: The permanent redirects of a poll whose target remembers them.
    moves: Moves | None = None


def context_of(request: Request) -> FetchContext | None:
    context: FetchContext | None = request.meta.get(FETCH_CONTEXT)
    return context


def apply_validators(request: Request) -> None:
    """Make a request conditional if its validators are for its URL, and unconditional if not.

    If a redirect now leads elsewhere, a date could get a 304 from a different page.
    """
    if (validators := request.meta.get(VALIDATORS)) is None:
        return
    url, etag, last_modified = validators
    for name, value in (("If-None-Match", etag), ("If-Modified-Since", last_modified)):
        if value and request.url == url:
            request.headers[name] = value.encode("latin-1")
        else:
            request.headers.pop(name, None)
