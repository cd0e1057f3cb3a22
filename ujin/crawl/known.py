"""What an earlier crawl has kept of a page, to spare a recrawl its download or its reading."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Self

from ujin.extract.reply import Extract
from ujin.scrape.attempts import ChainResult
from ujin.store.baseline import Page, Validators, digest
from ujin.store.crawls import FrontierLink


@dataclass(frozen=True)
class KnownPage:
    """A page as it was last fetched. If its `extracts` were kept, it needs no body."""

    #: None if the page has to be fetched and read again, whatever the server says of it.
    page: Page | None = None
    #: The hash of the page with its body.
    digest: str = ""
    extracts: dict[str, Extract] | None = None
    was_rendered: bool = False
    #: A model's summary, and the fingerprint of the article that it is of.
    summary: tuple[str, str] | None = None

    @property
    def validators(self) -> Validators | None:
        page = self.page
        has_any = page and (page.etag or page.last_modified)
        return Validators(page.url, page.etag, page.last_modified) if page and has_any else None

    def unconditional(self) -> Self:
        return replace(self, page=self.page and replace(self.page, etag=None, last_modified=None))

    def confirmed_by(self, reply: Page) -> Page | None:
        """Return the page with its latest validators, if a reply shows that it is the same."""
        if self.page is None:
            return None
        if reply.status != 304:
            return reply if reply.url == self.page.url and digest([reply]) == self.digest else None
        etag, modified = self.page.etag, self.page.last_modified
        return replace(
            self.page, etag=reply.etag or etag, last_modified=reply.last_modified or modified
        )

    def summary_of(self, article: Extract) -> str | None:
        summary, fingerprint = self.summary or (None, None)
        return summary if fingerprint == article.fingerprint else None


RecallPage = Callable[[FrontierLink], Awaitable[KnownPage | None]]


def is_rendered(reading: ChainResult) -> bool:
    """Return whether a renderer gave a page. A 304 says nothing of what its scripts load."""
    return reading.strategy != "http"
