"""The cookies that callers have stored for a domain. Only callers' crawls send them."""

import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

from ujin.config import Config, Cookies
from ujin.config.secrets import MASK
from ujin.errors import ConfigError
from ujin.handlers.guard import HostList
from ujin.store import CookieStore, Database, StoredCookie
from ujin.utils.urls import host_of

_JAR = "crawls"
_MOST = 3000


class _Checked(Config):
    cookies: Cookies


def stored(database: Database) -> list[StoredCookie]:
    return CookieStore(database).load(_JAR)


def sent_to(url: str, cookies: Sequence[StoredCookie]) -> dict[str, str]:
    host, path = f".{host_of(url)}", urlsplit(url).path.rstrip("/") + "/"
    return {
        cookie.name: cookie.value or ""
        for cookie in cookies
        if host.endswith(cookie.domain) and path.startswith(cookie.path.rstrip("/") + "/")
    }


def listed(database: Database, domain: str) -> list[dict[str, Any]]:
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
    """A value that is still masked keeps the one that it stands for."""
    ours, before = _dotted(domain), {cookie[:3]: cookie for cookie in stored(database)}
    after = {place: cookie for place, cookie in before.items() if not cookie.domain.endswith(ours)}
    for one in given:
        [(name, value)] = _Checked.parse({"cookies": {one["name"]: one["value"]}}).cookies.items()
        place = _dotted(one["domain"] or domain), one["path"], name
        if not place[0].endswith(ours):
            raise ConfigError(f"the cookie {name!r} is for another domain than {domain}")
        if value == MASK and place not in before:
            raise ConfigError(f"the cookie {name!r} has a masked value, and none is stored")
        expires = one["expires"] if (one["expires"] or 0) > 0 else None  # browsers export -1
        kept = before[place].value if value == MASK else value
        after[place] = StoredCookie(*place, kept, False, expires, False)
    if len(after) > _MOST:
        raise ConfigError(f"at most {_MOST} cookies can be stored")
    CookieStore(database).save(_JAR, after.values())


def _dotted(domain: str) -> str:
    """Cookies know no ports."""
    name = re.sub(r"^\.|:\d+$", "", domain.strip())
    if re.search(r"[*/\[\]@?#]", name) or not HostList("the domain", [name]):
        raise ConfigError(f"{domain!r} is not a domain")
    return f".{host_of(f'http://{name}/')}" if ":" not in name else f".{name}"
