"""The state that the scrapes of one process share."""

import inspect
import json
import logging
import time
from functools import partial
from typing import Any, NamedTuple, Self

from ujin.cache import Cache, Cooldowns
from ujin.config.secrets import secrets, without_credentials
from ujin.extract.headline import Link
from ujin.extract.reply import Extract
from ujin.registry import SCORERS
from ujin.scrape.config import ScrapeConfig
from ujin.scrape.hosts import MetricsRecorder, StrategyLearner
from ujin.scrape.result import Article, ScrapeResult
from ujin.scrape.scorer import NullScorer, Scorer
from ujin.session.resources import Resources
from ujin.session.rules import Rule
from ujin.store import MEMORY, Database, StrategyFeedback
from ujin.store.baseline import Validators
from ujin.trends import BreakingScorer
from ujin.utils.singleflight import SingleFlight
from ujin.utils.threads import compute

logger = logging.getLogger(__name__)

_MAX_CACHE_BYTES = 256 * 1024 * 1024
# JSON that is longer than this is parsed off the event loop.
_LARGE_FIELDS = 256 * 1024


class CachedResult(NamedTuple):
    """What the cache keeps of one mode of a scrape."""

    extract: Extract
    final_url: str
    strategy: str
    fetched_at: float
    validators: Validators | None

    @classmethod
    def from_json(cls, fields: list[Any]) -> Self:
        extract, *middle, validators = fields
        return cls._make([Extract(*extract), *middle, validators and Validators(*validators)])


class Components:
    """The settings, cache, cooldowns, metrics and scorer of scraping. It also builds results."""

    def __init__(
        self, resources: Resources, config: ScrapeConfig | None = None, scorer: Scorer | None = None
    ) -> None:
        config = config or ScrapeConfig.load(resources.settings)
        self.config, self.metrics = config, MetricsRecorder()
        self._database = Database(config.disk_cache_path) if config.disk_cache_path else None
        if self._database:
            with self._database.reading():
                pass  # report an unusable file now, and not at the first scrape
        self.cache = Cache[str, CachedResult](
            config.cache_max_entries,
            ttl_secs=config.cache_ttl_secs,
            max_bytes=_MAX_CACHE_BYTES,
            size_of=lambda entry: len(entry.extract.fields),
            database=self._database,
            name="scrapes",
            decode=CachedResult.from_json,
        )
        self.cooldowns = Cooldowns(config.host_cooldown_secs, 8 * config.host_cooldown_secs)
        store = StrategyFeedback(config.strategy_db or MEMORY) if config.learn_strategy else None
        self.learner = StrategyLearner(store)
        if scorer is None and config.scorer:
            scorer = SCORERS.build(config.scorer, {}, resources.context)[1]
        elif scorer is None and config.enable_breaking_scorer:
            scorer = config.breaking_scorer()
        self.scorer: Scorer = scorer or NullScorer()
        self.flights = SingleFlight()

    def close(self) -> None:
        if self._database:
            self._database.close()
        if self.learner.store:
            self.learner.store.close()

    async def result(
        self, url: str, entry: CachedResult, rule: Rule | None, *, cached: bool = False
    ) -> ScrapeResult:
        """Build the result of a cache entry, with its links scored."""
        extract, text = entry.extract, entry.extract.fields
        fields = await compute(json.loads, text) if len(text) > _LARGE_FIELDS else json.loads(text)
        tier = rule.tier if rule else "generic"
        links = [Link(**link, tier=tier) for link in fields.pop("links", ())]
        article = fields.pop("article", None)
        result = ScrapeResult(
            url=without_credentials(url),
            final_url=entry.final_url,
            kind=extract.kind,
            fingerprint=extract.fingerprint,
            fetched_at=entry.fetched_at,
            cached=cached,
            age_secs=round(max(0.0, time.time() - entry.fetched_at), 3) if cached else 0.0,
            used_renderer=entry.strategy in ("obscura", "browser"),
            strategy_used="error" if extract.kind == "error" else entry.strategy,
            note=extract.note and secrets.hide(extract.note),
            links=links,
            article=article and Article(**article),
            **fields,
        )
        if text.startswith('{"links"'):
            await self._score(result)
        return result

    async def _score(self, result: ScrapeResult) -> None:
        url = result.final_url
        try:
            score = partial(self.scorer.score_links, result.links, base_url=url)
            # The built-in scorer is slow and thread-safe. A plugin's may need the event loop.
            scored: Any = compute(score) if isinstance(self.scorer, BreakingScorer) else score()
            scored = await scored if inspect.isawaitable(scored) else scored
            links = result.links if scored is None else list(scored)
            hint = self.scorer.poll_hint(links, base_url=url, prior_unchanged=result.cached)
            highest = max((float(link.breaking_score) for link in links), default=0.0)
        except Exception:  # an error in a plugin costs the scores, and not the links
            logger.exception("the scorer failed on %s", url)
            return
        result.links, result.next_poll_hint_secs, result.max_breaking_score = links, hint, highest
