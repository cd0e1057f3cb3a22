"""Decides when a page is fetched with a renderer, because plain HTTP is not enough."""

import time
from collections.abc import Awaitable, Callable
from typing import Generic, NamedTuple, TypeVar

from scrapy.exceptions import DownloadFailedError

from ujin.errors import Blocked, ConfigError, PollError, Skipped
from ujin.handlers.guard import EgressRefused
from ujin.handlers.render import Render
from ujin.session import Session
from ujin.session.rules import Rule

T = TypeVar("T")


class Attempt(NamedTuple, Generic[T]):
    """What one way of getting a page has given."""

    secs: float
    result: T | None = None
    enough: bool = False
    #: A `ConfigError` means that the renderer is not installed.
    error: PollError | ConfigError | None = None


class Escalation(Generic[T]):
    """The attempts at one page, from the cheapest way on, until one gives enough.

    The attempt with plain HTTP is named "http". The caller says what is enough: a page that is
    no empty shell, five links, or a product.
    """

    def __init__(self, is_enough: Callable[[T], bool]) -> None:
        self._is_enough = is_enough
        self.attempts: dict[str, Attempt[T]] = {}

    @property
    def http_error(self) -> PollError | None:
        error = self.attempts["http"].error if "http" in self.attempts else None
        return error if isinstance(error, PollError) else None

    @property
    def is_over(self) -> bool:
        """Whether an attempt gave enough, or the host has asked us to slow down."""
        attempts = self.attempts.values()
        return any(a.enough or getattr(a.error, "status", None) == 429 for a in attempts)

    @property
    def wants_renderer(self) -> bool:
        """Whether a renderer may do better than the attempts so far.

        A site may answer a robot with any error status, or hang up on it. But a missing page, a
        timeout or an unknown host is the same for a browser.
        """
        if self.is_over or (error := self.http_error) is None:
            return not self.is_over
        is_hung_up = type(error.__cause__) is DownloadFailedError
        is_turned_away = (error.status or 0) >= 400 and error.status not in (404, 410)
        return isinstance(error, Blocked) or is_hung_up or is_turned_away

    async def attempt(self, name: str, get: Callable[[], Awaitable[T]]) -> Attempt[T]:
        """Try one way, and record it. What the guard or robots.txt refuses is raised at once."""
        began = time.monotonic()
        try:
            result = await get()
        except (EgressRefused, Skipped):
            raise
        except (PollError, ConfigError) as error:
            self.attempts[name] = Attempt(time.monotonic() - began, error=error)
        else:
            self.attempts[name] = Attempt(time.monotonic() - began, result, self._is_enough(result))
        return self.attempts[name]


async def render_if_thin(
    choice: str, get: Callable[[str], Awaitable[T]], is_enough: Callable[[T], bool]
) -> tuple[T, PollError | ConfigError | None]:
    """Get a page the way that `choice` names: "http", a renderer, or "auto".

    With "auto", a renderer is tried only for a page that plain HTTP gives but that is not
    enough, and never after an error. If the renderer fails, its error is returned with that page.
    """
    result = await get("http" if choice == "auto" else choice)
    if choice != "auto" or is_enough(result):
        return result, None
    try:
        return await get("auto"), None
    except (ConfigError, PollError) as error:
        return result, error


def crawl_renderer(choice: str, rule: Rule | None, default_backend: str) -> str:
    """Resolve a crawl's `render` choice of "auto" by the page's rule, or the server's default."""
    if choice != "auto":
        return choice
    uses_default = rule is None or rule.backend == "auto"
    return rule_renderer(rule) or (
        "browser" if uses_default and default_backend == "playwright" else "auto"
    )


def rule_renderer(rule: Rule | None) -> str | None:
    """Return the renderer that a per-domain rule chooses for scrapes and crawls, if any."""
    if rule and rule.strategy in ("obscura", "browser"):
        return rule.strategy
    return "browser" if rule and rule.backend == "playwright" else None


def page_rendering(
    session: Session, url: str, wanted: bool, screenshot: bool = False
) -> Render | None:
    """Return how a poll renders a page: as its rule's `backend` says, or else if it is `wanted`."""
    if screenshot:
        return Render(backend="browser").with_illustration()
    rule = session.resources.rules.get(url)
    if rule and rule.backend == "playwright":
        return Render(backend="browser")
    return Render() if wanted else None
