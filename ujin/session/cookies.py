"""Cookie jars, in which the standard library does the matching, and their storage across runs."""

import logging
from collections import Counter
from collections.abc import Iterable
from http.cookiejar import Cookie, DefaultCookiePolicy

from scrapy.http.cookies import CookieJar

from ujin.errors import StoreError
from ujin.store import CookieStore, Database, StoredCookie

logger = logging.getLogger(__name__)

# These are the limits of browsers. A site must not be able to fill the disk.
_MAX_PER_DOMAIN, _MAX_COOKIES = 180, 3000


def new_jar(cookies: Iterable[StoredCookie] = ()) -> CookieJar:
    """Return a jar that, unlike the default, keeps a host's own cookie from its subdomains."""
    jar = CookieJar(DefaultCookiePolicy(strict_ns_domain=DefaultCookiePolicy.DomainStrictNonDomain))
    for cookie in cookies:
        jar.set_cookie(revived(cookie))
    return jar


def parse_cookies(header: str) -> dict[str, str]:
    pairs = (pair.strip().partition("=") for pair in header.split(";"))
    return {name: value for name, _, value in pairs if name}


class StoredJars:
    """Named jars that are loaded from the database on first use, and saved when they change."""

    def __init__(self, database: Database) -> None:
        self._db, self._store = database, CookieStore(database)
        self._jars: dict[str, CookieJar] = {}
        self._saved: dict[str, list[StoredCookie]] = {}

    async def get(self, name: str) -> CookieJar:
        if name not in self._jars:
            stored = await self._db.run(self._store.load, name)
            self._jars.setdefault(name, new_jar(stored))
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
        if (
            cookie.is_expired()
            or kept[cookie.domain] == _MAX_PER_DOMAIN
            or kept[""] == _MAX_COOKIES
        ):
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
    """Turn a stored cookie back into one for a jar."""
    for_subdomains = cookie.domain.startswith(".")
    return Cookie(
        version=0,
        name=cookie.name,
        value=cookie.value,
        port=None,
        port_specified=False,
        domain=cookie.domain,
        domain_specified=for_subdomains,
        domain_initial_dot=for_subdomains,
        path=cookie.path,
        path_specified=True,
        secure=bool(cookie.secure),
        expires=None if cookie.expires is None else int(cookie.expires),
        discard=False,
        comment=None,
        comment_url=None,
        rest={"HttpOnly": ""} if cookie.http_only else {},
    )
