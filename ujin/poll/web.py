"""The base class of the source kinds that fetch a URL, and helpers for their pages."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self, TypeVar

from pydantic import model_validator
from scrapy import Request

from ujin.config.secrets import without_credentials
from ujin.errors import Broken, PollError
from ujin.extract.decode import decode, sniff
from ujin.extract.document import Document
from ujin.extract.shell import is_shell
from ujin.fetch import Fetcher, UrlConfig
from ujin.handlers.render import Actions, Render, find_obscura
from ujin.poll.source import Recall, RuleId, Source, SourceConfig, Verdict
from ujin.poll.upgrade import discount_embedded_content, predates_embedded_content
from ujin.session import Session
from ujin.session.rules import Rule
from ujin.store.baseline import BaselineVersion, Page, Validators
from ujin.utils.values import short_hash


class WebConfig(UrlConfig, SourceConfig):
    """The keys of every kind that has a URL."""


class RenderableConfig(WebConfig):
    """The keys of a kind that can load its page in a browser."""

    render: bool = False
    screenshot: bool = False

    @model_validator(mode="after")
    def _has_a_browser(self) -> Self:
        if self.screenshot and not self.render:
            raise ValueError("a screenshot needs render: true")
        return self


W = TypeVar("W", bound=WebConfig)


class WebSource(Source[W]):
    """A source that downloads a URL, with a conditional request when it can."""

    def __init__(self, url: str, *, timeout: float | None = None, **config: Any) -> None:
        super().__init__(**{"url": url, "timeout_secs": timeout, **config})

    @property
    def url(self) -> str:
        return without_credentials(self.config.url)

    def default_key(self) -> str:
        return self.url

    def rule_id(self, session: Session) -> RuleId:
        # Chromium takes the screenshot, and may read the page otherwise than obscura did.
        has_screenshot = isinstance(self.config, RenderableConfig) and self.config.screenshot
        is_switched = (
            has_screenshot and session.operator and find_obscura(session.resources.options)
        )
        usual = "chromium" if is_switched else ""
        if (rule := session.resources.rules.get(self.url)) is None:
            return RuleId(self.rule, usual)
        stand_ins = self.stand_ins(rule)
        reading = short_hash(self.rule, rule.reading.model_dump_json(exclude_defaults=True))
        return RuleId(reading, short_hash(stand_ins)[:8] if any(stand_ins) else usual)

    def stand_ins(self, rule: Rule) -> list[Any]:
        """Return the parts of a per-domain rule that fetch something other than the plain page."""
        could_render = getattr(self.config, "render", None) is False
        return [could_render and rule.backend == "playwright"]

    def restore(self, validators: Validators) -> Validators:
        url = Request(self.url).url
        is_ours = validators.url == self.redactor.address(url)
        return validators._replace(url=url) if is_ours else validators

    def request(self) -> Request:
        """Build the request, before the config's headers, cookies and proxy are added."""
        return Request(self.url)

    @property
    def conditional(self) -> bool:
        return True

    def validators(self, pages: Sequence[Page]) -> Validators | None:
        page = pages[0]
        if self.conditional and (page.etag or page.last_modified):
            return Validators(page.url, page.etag, page.last_modified)
        return None

    def fetcher(self, session: Session, *trusted: str) -> Fetcher:
        """Build the fetcher for one poll. `trusted` are other hosts that its config names."""
        return Fetcher(session, self.config, trusted=trusted, polling=True)

    async def fetch(self, session: Session, validators: Validators | None) -> Sequence[Page]:
        fetcher = self.fetcher(session)
        return [await fetcher.get(self.request(), validators, render=self.rendering(session))]

    @property
    def rereads_pages(self) -> bool:
        """Whether the value can be extracted again from the pages of the baseline."""
        return True

    async def examine(
        self,
        session: Session,
        version: BaselineVersion | None,
        recall: Recall,
        *,
        cautious: bool = False,
        poll: int | None = None,
    ) -> Verdict:
        verdict = await super().examine(session, version, recall, cautious=cautious, poll=poll)
        if verdict.result.changed and version and predates_embedded_content(version):
            return await discount_embedded_content(
                self, session, verdict, await recall(), rereads=self.rereads_pages
            )
        return verdict

    def rendering(self, session: Session) -> Render | None:
        """Return the options for rendering the URL, or None for a plain download."""
        return None


def recipe_identity(actions: Actions) -> list[Any]:
    """Return the steps without the text that they type, so that a new password keeps the state."""
    return [{k: v for k, v in step.items() if k != "value"} for step in actions]


def keeping_login(fetcher: Fetcher, actions: Actions) -> Fetcher:
    """Have a fetcher keep its cookies between polls if it has a recipe, which may log in."""
    if actions:
        config = fetcher.config
        fetcher.context.own_jar = short_hash(config.url, actions, config.cookies, config.headers)
    return fetcher


def document_of(page: Page) -> Document:
    if (form := sniff(page.body, page.content_type)) in ("json", "pdf", "binary"):
        hint = "; use the api kind" if form == "json" else ""
        raise Broken(f"the body is not HTML{hint}")
    return Document(decode(page.body, page.content_type), page.url)


@contextmanager
def hinting_at_scripts(page: Page, *, rendered: bool) -> Iterator[None]:
    """Add a hint to use `render: true` to a `Broken` error, if the page is a JavaScript shell."""
    try:
        yield
    except Broken as error:
        if rendered or not is_shell(Document.of(page.body)):
            raise
        raise Broken(f"{error}; its scripts fill it in, so try render: true") from None


async def next_page(
    fetcher: Fetcher, url: str, earlier: Sequence[Page], validators: Validators | None, **meta: Any
) -> Page:
    """Fetch one page of a multi-page poll. Only the first page's request is conditional."""
    if sum(len(page.body) for page in earlier) > (limit := fetcher.options.max_result_bytes):
        raise PollError(f"its pages are over {limit} bytes (UJIN_MAX_RESULT_BYTES)")
    try:
        return await fetcher.get(url, None if earlier else validators, **meta)
    except PollError as error:
        if earlier:
            error.args = (f"{url}: {error}",)
        raise
