"""One spelling for the URLs that lead to one page."""

import re
from urllib.parse import urlsplit

_TRACKER = re.compile(
    r"(?:utm_\w*|gclid|gbraid|wbraid|dclid|fbclid|msclkid|yclid|igshid|mc_[ce]id|_ga|_gl|_hs(?:enc|mi)"
    r"|ref|ref_src|referrer|cmpid|ocid|smid|icid)(?:=|$)",
    re.IGNORECASE,
)


def clean_url(url: str) -> str | None:
    """The host in lower case, the query sorted, and no fragment or tracker; None if it is no URL.

    Nothing is escaped anew, which could make it another page to its server.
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
