"""The `scrape` source kind, which watches the result of a scrape."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from ujin.config import Text
from ujin.config.environment import Options
from ujin.diff import Diff, diff_json, diff_records, diff_values
from ujin.errors import Broken, PollError
from ujin.fetch import Fetcher
from ujin.handlers.render import find_obscura
from ujin.poll.source import Reading
from ujin.poll.web import WebConfig, WebSource
from ujin.scrape.attempts import ChainResult
from ujin.scrape.chain import Chain
from ujin.scrape.components import Components
from ujin.scrape.query import Mode, RenderChoice, ScrapeQuery
from ujin.scrape.service import entry_of
from ujin.session import Session
from ujin.session.rules import Rule
from ujin.store.baseline import Page, Validators
from ujin.utils.threads import compute


class ScrapeSourceConfig(WebConfig):
    mode: Mode = "links"
    render: RenderChoice | bool = "auto"
    force_refresh: bool = False
    allow_empty: bool = False
    item_key: Text | None = None


class ScrapePollable(WebSource[ScrapeSourceConfig]):
    """Polls a URL through the fallback chain.

    It stores the site's reply, unless a sitemap or a feed stood in, and then the result as JSON.
    It has a baseline and a backoff of its own, so it uses neither the cache nor the cooldown.
    """

    stored_name = "ScrapePollable"
    Config = ScrapeSourceConfig

    def default_key(self) -> str:
        return f"scrape:{self.config.mode}:{self.url}"

    def origin(self) -> list[Any]:
        return ["scrape", self.url, self.config.mode]

    @property
    def conditional(self) -> bool:
        return not self.config.force_refresh and self.config.mode != "combined"

    @property
    def rereads_pages(self) -> bool:
        return self.config.mode != "combined"

    def validators(self, pages: Sequence[Page]) -> Validators | None:
        """Return empty validators at least, to tell the next poll that this one read the page."""
        url = pages[0].url
        return super().validators(pages) or (Validators(url, None, None) if url else None)

    async def fetch(self, session: Session, validators: Validators | None) -> Sequence[Page]:
        fetcher = self.fetcher(session)
        outcome = await self._chain(fetcher).run(validators)
        if outcome.page and not outcome.extracts:
            return [outcome.page]
        if outcome.page and self.redactor and self.config.mode != "combined":
            # The links and the fingerprint have to come from the page without its secrets.
            reread = await self._chain(fetcher).read(
                await compute(self.redactor.page, outcome.page)
            )
            outcome = reread._replace(strategy=outcome.strategy)
        return await self._pages(fetcher, outcome)

    def stand_ins(self, rule: Rule) -> list[Any]:
        strategy = rule.strategy not in ("auto", "http") and rule.strategy
        # The combined mode cannot read its stored pages again, so new reading rules restart it too.
        reading = self.config.mode == "combined" and rule.reading.model_dump(exclude_defaults=True)
        return [strategy, rule.backend == "playwright", rule.sitemap_url, rule.rss_url, reading]

    async def revise(self, session: Session, pages: Sequence[Page]) -> Sequence[Page]:
        """Read the stored reply as today's ujin would."""
        if len(pages) == 2 and self.config.mode != "combined":
            with suppress(PollError):
                fetcher = self.fetcher(session)
                return await self._pages(fetcher, await self._chain(fetcher).read(pages[0]))
        return pages

    def _chain(self, fetcher: Fetcher) -> Chain:
        components = fetcher.session.resources.shared(Components)
        render = self.config.render or "http"
        if render is True:  # as on the other kinds
            render = "obscura" if find_obscura(fetcher.options) else "browser"
        query = ScrapeQuery.of(self.url, self.config.mode, render=render)
        return Chain(fetcher, query, components.config, components.learner)

    async def _pages(self, fetcher: Fetcher, outcome: ChainResult) -> list[Page]:
        url = self.redactor.address(self.url)
        entry = entry_of(url, self.config.mode, outcome)
        result = await fetcher.session.resources.shared(Components).result(url, entry, fetcher.rule)
        text = await compute(json.dumps, result.to_dict())
        last = Page(text.encode(), content_type="application/json", status=200)
        return [outcome.page, last] if outcome.page else [last]

    def read(self, pages: Sequence[Page], options: Options) -> Reading:
        result = json.loads(pages[-1].body)
        if result["kind"] == "empty" and not self.config.allow_empty:
            raise Broken(result["note"] or f"the {self.config.mode} mode finds nothing")
        if result["article"]:
            value = result["article"]["text"]
        else:  # a link's score is not news
            links = [{"url": link["url"], "text": link["text"]} for link in result["links"]]
            value = links if result["kind"] in ("links", "empty") else result[result["kind"]]
        return Reading(result["fingerprint"], result, value)

    def diff(self, old: Any, new: Any) -> Diff:
        if self.config.mode == "tables":
            return diff_records(old or [], new, self.config.item_key)
        if isinstance(new, list):
            usual = {"images": "src", "feeds": "href"}.get(self.config.mode, "url")
            key = self.config.item_key or usual
            return diff_json(old if isinstance(old, list) else [], new, item_key=key)
        return diff_values(type(new)() if old is None else old, new)
