"""Shares a run's requests among new pages and those that are likeliest to have changed."""

import math
from collections.abc import Sequence
from typing import Generic, TypeVar

from ujin.store.spider_pages import PageRow

T = TypeVar("T")

#: What a page did this many runs ago weighs a third of what it does now.
_MEMORY_RUNS = 200
#: The changes that every page is taken to have had, so that a quiet one still has its turn.
_PRIOR_CHANGES = 0.3


def learn(page: PageRow, run: int) -> None:
    """Record that a page has answered in a run."""
    if page.checked:
        kept = math.exp(-(run - page.checked) / _MEMORY_RUNS)
        page.changes *= kept
        page.watched = page.watched * kept + _MEMORY_RUNS * (1 - kept)
    page.checked = page.tried = run
    set_pace(page)


def set_pace(page: PageRow) -> None:
    """Apply `Cadence`'s rule, with runs for its clock: go by the square root of the change rate.

    A page counts for as many items as it has or, if it has none, as it leads to.
    """
    rate = (page.changes + _PRIOR_CHANGES) / (page.watched + 1)
    page.pace = math.sqrt(rate * (page.items or page.links or 1))


class Budget(Generic[T]):
    """Decides which pages are requested, of those that a crawl meets.

    `ranked` has the keys of the known pages that are most due, each with whether it leads to other
    pages. The first quarter of the budget is reserved for the first of them. New pages may take the
    rest, so the other ranked pages wait until the crawl has nothing else to do.
    """

    def __init__(self, limit: int, ranked: Sequence[tuple[str, bool]]) -> None:
        self.limit, self.spent = limit, 0
        self._reserved = {key for key, _ in ranked[: limit // 4]}
        self._ranks = {key: rank for rank, (key, _) in enumerate(ranked) if rank >= limit // 4}
        self._leading = {key for key, leads_on in ranked if leads_on}
        self._waiting: dict[str, T] = {}
        self._entries_left = max(2, limit // 4)

    @property
    def has_waiting(self) -> bool:
        return bool(self._waiting)

    def must_wait(self, key: str) -> bool:
        return key in self._ranks and key not in self._waiting

    def wait(self, key: str, request: T) -> None:
        self._waiting[key] = request

    def take(self, key: str, *, is_urgent: bool) -> bool:
        """Spend a request on a page that has one reserved, or that `is_urgent`, if one is left."""
        is_reserved = key in self._reserved
        self._reserved.discard(key)
        self._ranks.pop(key, None)
        is_granted = self.spent < self.limit if is_reserved else is_urgent and self._spare > 0
        self.spent += is_granted
        return is_granted

    def admits_entry(self) -> bool:
        """Whether one more page that may open a session can go ahead of the ranking."""
        self._entries_left -= 1
        return self._entries_left >= 0

    def release(self) -> list[T]:
        """Return waiting requests, and reserve what is left of the budget for the best of them.

        Those that lead to other pages go first and alone, since some of those pages may be new.
        """
        keys = [key for key in self._waiting if key in self._leading]
        if not keys:
            keys = list(self._waiting)
            self._reserved.clear()  # the crawl has not met these pages, and now it will not
        keys.sort(key=lambda key: self._ranks.pop(key, self.limit))
        self._reserved.update(keys[: max(0, self._spare)])
        return [self._waiting.pop(key) for key in keys]

    @property
    def _spare(self) -> int:
        return self.limit - self.spent - len(self._reserved)
