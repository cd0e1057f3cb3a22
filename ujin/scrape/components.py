"""What the scrapes of one process share, and the making of results."""

import inspect
import json
import logging
import time
from functools import partial
from typing import Any

from ujin.config.secrets import secrets, without_credentials
from ujin.extract.reply import Extract
from ujin.registry import SCORERS
from ujin.scrape.cache import Cache, CachedResult
from ujin.scrape.config import ScrapeConfig
from ujin.scrape.hosts import Cooldowns, Metrics, StrategyLearner
from ujin.scrape.result import Article, Link, ScrapeResult
from ujin.scrape.scorer import NullScorer, Scorer
from ujin.session.resources import Resources
from ujin.session.rules import Rule
from ujin.store import MEMORY, StrategyFeedback
from ujin.trends import BreakingScorer
from ujin.utils.singleflight import SingleFlight
from ujin.utils.threads import compute

logger = logging.getLogger(__name__)

_LARGE_FIELDS = 256 * 1024


class Components:
    def __init__(
        self, resources: Resources, config: ScrapeConfig | None = None, scorer: Scorer | None = None
    ) -> None:
        config = config or ScrapeConfig.load(resources.settings)
        self.config, self.cache, self.metrics = config, Cache(config), Metrics()
        self.cooldowns = Cooldowns(config.host_cooldown_secs)
        store = StrategyFeedback(config.strategy_db or MEMORY) if config.learn_strategy else None
        self.learner = StrategyLearner(store)
        if scorer is None and config.scorer:
            scorer = SCORERS.build(config.scorer, {}, resources.context)[1]
        elif scorer is None and config.enable_breaking_scorer:
            scorer = config.breaking_scorer()
        self.scorer: Scorer = scorer or NullScorer()
        self.flights = SingleFlight()

    def close(self) -> None:
        self.cache.close()
        if self.learner.store:
            self.learner.store.close()

    async def result(
        self, url: str, entry: CachedResult, rule: Rule | None, *, cached: bool = False
    ) -> ScrapeResult:
        extract: Extract = entry.extract
        is_large = len(extract.fields) > _LARGE_FIELDS
        fields = (
            await compute(json.loads, extract.fields) if is_large else json.loads(extract.fields)
        )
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
        if extract.fields.startswith('{"links"'):
            await self._score(result)
        return result

    async def _score(self, result: ScrapeResult) -> None:
        url = result.final_url
        try:
            score = partial(self.scorer.score_links, result.links, base_url=url)
            # Ours is slow and takes any thread. A plugin's may need the loop.
            scored: Any = compute(score) if isinstance(self.scorer, BreakingScorer) else score()
            scored = await scored if inspect.isawaitable(scored) else scored
            links = result.links if scored is None else list(scored)
            hint = self.scorer.poll_hint(links, base_url=url, prior_unchanged=result.cached)
            highest = max((float(link.breaking_score) for link in links), default=0.0)
        except Exception:  # a plugin's fault costs the scores, and not the links
            logger.exception("the scorer failed on %s", url)
            return
        result.links, result.next_poll_hint_secs, result.max_breaking_score = links, hint, highest
