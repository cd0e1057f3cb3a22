"""Normalises URLs, so that the different spellings of one page's address compare as equal."""

import re
from contextlib import suppress
from urllib.parse import urlsplit

from w3lib.url import canonicalize_url

_TRACKER = re.compile(
    r"(?:utm_\w*|gclid|gbraid|wbraid|dclid|fbclid|msclkid|yclid|igshid|mc_[ce]id|_ga|_gl|_hs(?:enc|mi)"
    r"|ref|ref_src|referrer|cmpid|ocid|smid|icid)(?:=|$)",
    re.IGNORECASE,
)
_SESSION = re.compile(
    r"(?:jsessionid|phpsessid|sessionid|session_id|aspsessionid\w*)=|sid=\w{16}", re.IGNORECASE
)
_REF = re.compile(r"(?<=[?&])ref=[^&]+")
_IN_PATH = re.compile(r";jsessionid=[^/?]*", re.IGNORECASE)
_INDEX = re.compile(r"/index\.(?:html?|php)$")


def clean_url(url: str) -> str | None:
    """Lower-case the host, sort the query and drop the fragment and trackers. None means no URL.

    Nothing is escaped anew, since the server might take the result for another page.
    """
    try:
        scheme, host, path, query, _ = urlsplit(url)
        if "@" in host:
            host = urlsplit(f"//{host.rpartition('@')[2]}").netloc
    except ValueError:
        return None
    if scheme not in ("http", "https", "") or (scheme and not host):
        return None
    host = host.lower().removesuffix(":443" if scheme == "https" else ":80")
    pairs = [pair for pair in query.split("&") if pair and not _TRACKER.match(pair)]
    query = "&".join(sorted(pairs, key=lambda pair: pair.partition("=")[0]))
    origin = f"{scheme}://{host}" if scheme else host and f"//{host}"
    return f"{origin}{path or '/'}{query and '?'}{query}"


def site_of(url: str) -> str:
    """Return a URL's host, without `www.`, and its port if that is not the default."""
    return (clean_url(url) or "//").split("/")[2].removeprefix("www.")


def page_key(url: str) -> str:
    """Return a key that the usual spellings of one page's URL share. It cannot be fetched."""
    cleaned = clean_url(url) or url
    with suppress(ValueError):
        cleaned = canonicalize_url(cleaned)
    address, _, query = _IN_PATH.sub("", cleaned).partition("://")[2].partition("?")
    # A page's links have already lost their `ref`. In a URL that a user gave, it may name a branch.
    pairs = [*query.split("&"), *_REF.findall(url.partition("#")[0])]
    query = "&".join(pair for pair in pairs if pair and not _SESSION.match(pair))
    return _INDEX.sub("", address).removeprefix("www.").rstrip("/") + (query and f"?{query}")
