"""What the requests of one poll share. It travels in their `meta`."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote, urlsplit

from w3lib.http import basic_auth_header
from w3lib.url import safe_url_string

from ujin.baseline import Validators

if TYPE_CHECKING:
    from scrapy import Request
    from scrapy.http.cookies import CookieJar

VISIT = "ujin_visit"
SITE_COOKIES = "ujin_site_cookies"
#: The jar of a request that is rendered. The browser takes it whole, and leaves its changes there.
BROWSER_JAR = "ujin_browser_jar"


class SiteCookies(NamedTuple):
    """In the `meta` of a request to a site that has a rule."""

    #: The host that the rule is listed under.
    site: str
    given: dict[str, str]


@dataclass(slots=True, repr=False)
class Visit:
    #: The hosts that the operator wrote, which may be private. Any other is a caller's.
    trusted: frozenset[str]
    verify_tls: bool = True
    #: Whether a caller chose the proxy, which then has to pass the guard like any address.
    callers_proxy: bool = False
    operator: bool = True
    validators: Validators | None = None
    #: Whether a reply has come yet, after which it is too late to skip the poll.
    begun: bool = False
    #: The last URL that was asked for.
    reached: str | None = None
    #: The user's cookies, by the URL that they were given for.
    cookies: dict[str, dict[str, str]] = field(default_factory=dict)
    #: The cookies that servers have set.
    jar: "CookieJar | None" = None
    #: Names the lasting jar of a target whose recipe may log in.
    own_jar: str | None = None

    def make_conditional(self, request: "Request") -> None:
        """Give `request` the validators if they are for its URL, and take them away if not.

        Sent to wherever a redirect now leads, a date could get a 304 from a different page.
        """
        if self.validators is None:
            return
        url, etag, last_modified = self.validators
        for name, value in (("If-None-Match", etag), ("If-Modified-Since", last_modified)):
            if value and request.url == url:
                request.headers[name] = value.encode("latin-1")
            else:
                request.headers.pop(name, None)


def visit_of(request: "Request") -> Visit | None:
    visit: Visit | None = request.meta.get(VISIT)
    return visit


def host_of(url: str) -> str:
    """The host as it appears in a request for `url`: lower-case, and in IDNA."""
    return urlsplit(url if url.isascii() else safe_url_string(url)).hostname or ""


def login_header(url: str) -> dict[str, str]:
    """The user and password of a URL as a header, where no log will show them."""
    if "@" not in url or (parts := urlsplit(url)).username is None:
        return {}
    header = basic_auth_header(unquote(parts.username), unquote(parts.password or ""), "utf-8")
    return {"Authorization": header.decode()}


def shares_credentials(given_for: str, url: str) -> bool:
    """Whether what was given for one URL may go to another: same origin, or its https twin."""
    a, b = urlsplit(given_for), urlsplit(url)
    ports = [part.port or (443 if part.scheme == "https" else 80) for part in (a, b)]
    same = a.scheme == b.scheme and ports[0] == ports[1]
    is_twin = b.scheme == "https" and ports == [80, 443]
    return (same or is_twin) and host_of(given_for) == host_of(url)
