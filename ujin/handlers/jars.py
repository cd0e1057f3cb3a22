"""The cookies of the sites that have a rule, which last from one run to the next."""

import logging
from http.cookiejar import Cookie

from scrapy.http.cookies import CookieJar

from ujin.errors import StoreError
from ujin.store import CookieStore, Database, StoredCookie

logger = logging.getLogger(__name__)

# RFC 6265 asks for room for 50 a domain. A site must not be able to fill the disk.
_MOST_COOKIES = 200


class Jars:
    def __init__(self, database: Database) -> None:
        self._db, self._store = database, CookieStore(database)
        self._jars: dict[str, CookieJar] = {}
        self._saved: dict[str, list[StoredCookie]] = {}

    async def get(self, name: str) -> CookieJar:
        if name not in self._jars:
            jar, stored = CookieJar(), await self._db.run(self._store.load, name)
            for cookie in stored:
                jar.set_cookie(_revived(cookie))
            self._jars.setdefault(name, jar)
            self._saved.setdefault(name, stored)
        return self._jars[name]

    async def save(self, name: str) -> None:
        jar = self._jars[name]
        for cookie in list(jar)[_MOST_COOKIES:]:
            jar.clear(cookie.domain, cookie.path, cookie.name)
        cookies = [_stored(cookie) for cookie in jar]
        if cookies != self._saved[name]:
            try:
                await self._db.run(self._store.save, name, cookies)
                self._saved[name] = cookies
            except StoreError as error:
                logger.error("%s", error)


def _stored(cookie: Cookie) -> StoredCookie:
    expires = None if cookie.expires is None else float(min(cookie.expires, 2**40))
    return StoredCookie(
        cookie.domain, cookie.path, cookie.name, cookie.value, cookie.secure, expires
    )


def _revived(cookie: StoredCookie) -> Cookie:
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
        rest={},
    )
