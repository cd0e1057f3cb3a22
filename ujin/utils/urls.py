"""The host, the origin and the login of a URL."""

from urllib.parse import unquote, urlsplit

from w3lib.http import basic_auth_header
from w3lib.url import safe_url_string


def host_of(url: str) -> str:
    """Return the host as it appears in a request for `url`: in lower case and IDNA."""
    return urlsplit(url if url.isascii() else safe_url_string(url)).hostname or ""


def login_header(url: str) -> dict[str, str]:
    """Return a URL's user and password as an Authorization header, which logs do not show."""
    if "@" not in url or (parts := urlsplit(url)).username is None:
        return {}
    header = basic_auth_header(unquote(parts.username), unquote(parts.password or ""), "utf-8")
    return {"Authorization": header.decode()}


def shares_credentials(given_for: str, url: str) -> bool:
    """Return whether credentials for one URL may go to another: its origin, or that on https."""
    a, b = urlsplit(given_for), urlsplit(url)
    ports = [part.port or (443 if part.scheme == "https" else 80) for part in (a, b)]
    same = a.scheme == b.scheme and ports[0] == ports[1]
    is_upgrade = b.scheme == "https" and ports == [80, 443]
    return (same or is_upgrade) and host_of(given_for) == host_of(url)
