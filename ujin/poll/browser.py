"""The `browser` kind: a page rendered in Chromium, after a recipe of actions has run on it."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Self

from pydantic import ValidationInfo, model_validator

from ujin.config import Text
from ujin.config.environment import Engine, Options
from ujin.diff import Diff, diff_json, diff_values
from ujin.errors import Broken, PollError
from ujin.extract.modes import ExtractOptions
from ujin.extract.profile import Selector
from ujin.extract.rendered import harvest
from ujin.extract.tree import checked_selector
from ujin.fetch import Fetcher
from ujin.handlers.render import Actions, Render
from ujin.poll.source import Reading
from ujin.poll.web import WebConfig, WebSource, keeping_login, recipe_identity
from ujin.runtime.workers import Limits, workers
from ujin.session import Session
from ujin.store.baseline import Page, Validators
from ujin.utils.threads import compute
from ujin.utils.values import fingerprint

_NOUNS = {"links": "link", "article": "article"}


class BrowserConfig(WebConfig):
    engine: Engine | None = None
    actions: Actions = ()
    extract: Text = "links"
    results_selector: Selector | None = None
    headless: bool | None = None
    screenshot: bool = False
    allow_empty: bool = False

    @model_validator(mode="after")
    def _check_callers_engine(self, info: ValidationInfo) -> Self:
        if info.context:
            info.context.check_engine(self.engine)
        return self


class BrowserPollable(WebSource[BrowserConfig]):
    """Each poll stores two pages: the rendered HTML, and the data extracted from it as JSON."""

    stored_name = "BrowserPollable"
    Config = BrowserConfig

    def default_key(self) -> str:
        return f"browser:{self.config.extract}:{self.url}"

    def origin(self) -> list[Any]:
        return ["browser", self.url, self.config.extract, recipe_identity(self.config.actions)]

    def rendering(self, session: Session) -> Render:
        config = self.config
        backend = config.engine or "browser"
        render = Render(backend=backend, actions=config.actions, headless=config.headless)
        return render.with_illustration() if config.screenshot else render

    def fetcher(self, session: Session, *trusted: str) -> Fetcher:
        return keeping_login(super().fetcher(session, *trusted), self.config.actions)

    async def fetch(self, session: Session, validators: Validators | None) -> Sequence[Page]:
        [page] = await super().fetch(session, None)
        page = await compute(self.redactor.page, page)
        return [page, await self._extract(session, page)]

    async def revise(self, session: Session, pages: Sequence[Page]) -> Sequence[Page]:
        with suppress(PollError):
            return [pages[0], await self._extract(session, pages[0])]
        return pages

    async def _extract(self, session: Session, page: Page) -> Page:
        options, rule = session.resources.options, session.resources.rules.get(self.url)
        extraction = ExtractOptions(rule.reading if rule else None, options.regex_timeout_secs)
        arguments = page.body, page.url, self.config.extract, self._selector(), extraction
        text = await workers.run(Limits.of(options), harvest, *arguments)
        return Page(text.encode(), content_type="application/json")

    def _selector(self) -> str | None:
        """Return `results_selector`. For links, it defaults to the last step's `results`."""
        if self.config.results_selector or self.config.extract != "links":
            return self.config.results_selector
        for step in reversed(self.config.actions):
            with suppress(ValueError, KeyError):
                return checked_selector(str(step["results"]))
        return None

    def read(self, pages: Sequence[Page], options: Options) -> Reading:
        value = compared = json.loads(pages[-1].body)
        if not value and not self.config.allow_empty:
            selector = self._selector()
            place = f"the selector {selector!r}" if selector else "the page"
            raise Broken(f"{place} gives no {_NOUNS.get(self.config.extract, 'match')}")
        if self.config.extract == "article":
            compared = value["text"] if value else ""
        elif self.config.extract == "links":
            return Reading(fingerprint("\n".join(sorted(v["url"] for v in value))), value, value)
        return Reading(fingerprint(compared), value, compared)

    def diff(self, old: Any, new: Any) -> Diff:
        if self.config.extract == "links":
            return diff_json(old or [], new, item_key="url")
        return diff_values(type(new)() if old is None else old, new)
