"""Fetches one product's pages from several shops, where one shop's failure must not hide the rest.

Each page's `request` is the name of its shop. A page with no `status` was not had in this poll:
after fetching it holds only the reason, and after `with_last_good` it is the shop's last good page.
"""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from ujin.errors import Blocked, Broken, PollError
from ujin.extract.challenge import find_challenge
from ujin.extract.urls import site_of
from ujin.poll import doubts
from ujin.store.baseline import Page


def shop_names(urls: Sequence[str]) -> list[str]:
    """Name each URL by its host, since the rest may hold a secret. A repeated host is numbered."""
    names, seen = [], Counter[str]()
    for host in map(site_of, urls):
        seen[host] += 1
        names.append(host if seen[host] == 1 else f"{host} ({seen[host]})")
    return names


async def fetch_each(urls: Sequence[str], get: Callable[[str], Awaitable[Page]]) -> list[Page]:
    """Return a page for each URL, or raise `PollError` if no shop gave one."""
    errors: dict[str, PollError] = {}

    async def attempt(shop: str, url: str) -> Page:
        try:
            return replace(await get(url), request=shop)
        except PollError as error:
            errors[shop] = error
            return Page(b"", request=shop, gaps=(str(error),))

    pages = await asyncio.gather(*map(attempt, shop_names(urls), urls))
    if len(errors) < len(pages):
        return pages
    # A target that waits for a held host should wait only for the first one to be free.
    soonest = min(errors.values(), key=lambda error: error.retry_after or 0)
    soonest.args = ("; ".join(f"{page.request}: {page.gaps[0]}" for page in pages),)
    raise soonest


def with_last_good(
    old: Sequence[Page], new: Sequence[Page], read: Callable[[Page], object]
) -> tuple[list[Page], str | None]:
    """Put each failed shop's `old` page in its place, and also return what failed and why."""
    known, pages, failures = {page.request: page for page in old}, list[Page](), list[str]()
    for page in new:
        before = known.get(page.request)
        try:
            _check(before, page, read)
            pages.append(replace(page, has_length=True))  # its ending has been checked
        except PollError as error:
            failures.append(f"{page.request}: {error}")
            if before and _is_readable(before, read):
                pages.append(replace(before, status=None))
    if len(failures) == len(new):
        raise Broken("; ".join(failures))
    return pages, "; ".join(failures) or None


def _check(before: Page | None, page: Page, read: Callable[[Page], object]) -> None:
    """Raise `PollError` for whatever would fail the poll if this shop were the only one."""
    if page.status is None and not page.body:
        raise PollError(page.gaps[0])
    if vendor := find_challenge(page.body, page.content_type):
        raise Blocked(f"bot challenge ({vendor})")
    if before and before.body != page.body:
        doubts.check_ending([before], [page], cautious=False)
        if gaps := set(page.gaps) - set(before.gaps):
            raise PollError(f"the page may not be whole: {min(gaps)}")
        doubts.check_redirect(before.url, doubts.Content(before), doubts.Content(page))
    read(page)


def _is_readable(page: Page, read: Callable[[Page], object]) -> bool:
    """Return whether an old page can still be read, which an edit of `fields` may have ended."""
    try:
        read(page)
    except Broken:
        return False
    return True
