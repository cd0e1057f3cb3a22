"""The cookies of the sites that have a rule, which last from one run to the next."""

import logging
from collections import Counter
from http.cookiejar import Cookie, DefaultCookiePolicy

from scrapy.http.cookies import CookieJar

from ujin.errors import StoreError
from ujin.store import CookieStore, Database, StoredCookie

logger = logging.getLogger(__name__)

# As in browsers. A site must not be able to fill the disk.
_MOST_FOR_A_DOMAIN, _MOST = 180, 3000


def new_jar() -> CookieJar:
    """By default, a cookie that is for one host would go to its subdomains too."""
    return CookieJar(
        DefaultCookiePolicy(strict_ns_domain=DefaultCookiePolicy.DomainStrictNonDomain)
    )


def parse_cookies(header: str) -> dict[str, str]:
    pairs = (pair.strip().partition("=") for pair in header.split(";"))
    return {name: value for name, _, value in pairs if name}


class Jars:
    def __init__(self, database: Database) -> None:
        self._db, self._store = database, CookieStore(database)
        self._jars: dict[str, CookieJar] = {}
        self._saved: dict[str, list[StoredCookie]] = {}

    async def get(self, name: str) -> CookieJar:
        if name not in self._jars:
            jar, stored = new_jar(), await self._db.run(self._store.load, name)
            for cookie in stored:
                jar.set_cookie(revived(cookie))
            self._jars.setdefault(name, jar)
            self._saved.setdefault(name, stored)
        return self._jars[name]

    async def save(self, name: str) -> None:
        jar = self._jars[name]
        _drop_oldest(jar)
        cookies = [as_stored(cookie) for cookie in jar]
        if cookies != self._saved[name]:
            try:
                await self._db.run(self._store.save, name, cookies)
                self._saved[name] = cookies
            except StoreError as error:
                logger.error("%s", error)


def _drop_oldest(jar: CookieJar) -> None:
    kept = Counter[str]()
    for cookie in reversed(list(jar)):
        if cookie.is_expired() or kept[cookie.domain] == _MOST_FOR_A_DOMAIN or kept[""] == _MOST:
            jar.clear(cookie.domain, cookie.path, cookie.name)
        else:
            kept.update([cookie.domain, ""])


def as_stored(cookie: Cookie) -> StoredCookie:
    expires = None if cookie.expires is None else float(min(cookie.expires, 2**40))
    http_only = any(map(cookie.has_nonstandard_attr, ("HttpOnly", "httponly", "Httponly")))
    return StoredCookie(
        cookie.domain, cookie.path, cookie.name, cookie.value, cookie.secure, expires, http_only
    )


def revived(cookie: StoredCookie) -> Cookie:
    shared = cookie.domain.startswith(".")
    return Cookie(
        version=0,
        name=cookie.name,
        value=cookie.value,
        port=None,
        port_specified=False,
        domain=cookie.domain,
        domain_specified=shared,
        domain_initial_dot=shared,
        path=cookie.path,
        path_specified=True,
        secure=bool(cookie.secure),
        expires=None if cookie.expires is None else int(cookie.expires),
        discard=False,
        comment=None,
        comment_url=None,
        rest={"HttpOnly": ""} if cookie.http_only else {},
    )
