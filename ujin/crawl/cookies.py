"""The cookies that callers have stored for a domain. Only callers' crawls send them."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any
from urllib.request import Request

from w3lib.url import safe_url_string

from ujin.config import Config, Cookies
from ujin.config.secrets import MASK, without_credentials
from ujin.errors import ConfigError
from ujin.handlers.guard import HostList
from ujin.session.cookies import new_jar, parse_cookies
from ujin.store import CookieStore, Database, StoredCookie
from ujin.utils.urls import host_of

_JAR = "crawls"
_MAX_COOKIES = 3000
# A crawl matches the same cookies for each of its requests, and a full jar is slow to build.
_jar_of = lru_cache(4)(new_jar)


class _CookieCheck(Config):
    cookies: Cookies


def stored(database: Database) -> list[StoredCookie]:
    return CookieStore(database).load(_JAR)


def sent_to(url: str, cookies: Sequence[StoredCookie]) -> dict[str, str]:
    """Return the cookies that apply to a URL. Of two with one name, the longer path wins."""
    if "." not in (host := host_of(url)):
        # The standard jar knows a host with no dot, such as localhost, as "localhost.local".
        alias = f".[{host}].local" if ":" in host else f".{host}.local"
        cookies = [c._replace(domain=alias) for c in cookies if c.domain == f".{host}"]
    request = Request(safe_url_string(without_credentials(url)))
    _jar_of(tuple(cookies)).jar.add_cookie_header(request)
    return parse_cookies(";".join(reversed(request.get_header("Cookie", "").split(";"))))


def listed(database: Database, domain: str) -> list[dict[str, Any]]:
    """Return the cookies of a domain and its subdomains, with their values masked."""
    return [
        {
            "name": c.name,
            "value": MASK,
            "domain": c.domain[1:],
            "path": c.path,
            "expires": c.expires,
        }
        for c in stored(database)
        if c.domain.endswith(_dotted(domain))
    ]


def replace(database: Database, domain: str, given: Sequence[dict[str, Any]]) -> None:
    """Replace the cookies of a domain and its subdomains. A masked value keeps the stored one."""
    suffix, before = _dotted(domain), {cookie[:3]: cookie for cookie in stored(database)}
    after = {key: cookie for key, cookie in before.items() if not cookie.domain.endswith(suffix)}
    for entry in given:
        [(name, value)] = _CookieCheck.parse(
            {"cookies": {entry["name"]: entry["value"]}}
        ).cookies.items()
        key = _dotted(entry["domain"] or domain), entry["path"], name
        if not key[0].endswith(suffix):
            raise ConfigError(f"the cookie {name!r} is for another domain than {domain}")
        if value == MASK and key not in before:
            raise ConfigError(f"the cookie {name!r} has a masked value, and none is stored")
        expires = entry["expires"] if (entry["expires"] or 0) > 0 else None  # browsers export -1
        kept = before[key].value if value == MASK else value
        after[key] = StoredCookie(*key, kept, False, expires, False)
    if len(after) > _MAX_COOKIES:
        raise ConfigError(f"at most {_MAX_COOKIES} cookies can be stored")
    CookieStore(database).save(_JAR, after.values())


def _dotted(domain: str) -> str:
    """Return a domain with a leading dot and without its port, which cookies ignore."""
    name = re.sub(r"^\.|:\d+$", "", domain.strip())
    if re.search(r"[*/\[\]@?#]", name) or not HostList("the domain", [name]):
        raise ConfigError(f"{domain!r} is not a domain")
    return f".{host_of(f'http://{name}/')}" if ":" not in name else f".{name}"
