"""The settings of scraping."""

from typing import Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from ujin.config import Duration
from ujin.config.environment import FetchOptions, OptionalPath
from ujin.trends import WEIGHTS, BreakingScorer, Corroboration


class ScrapeConfig(FetchOptions):
    """The settings of a `ScrapeService`. `from_env` reads each from its environment variable."""

    http_timeout_secs: Duration = Field(15.0, alias="HTTP_TIMEOUT_SECS")
    cache_max_entries: NonNegativeInt = Field(2048, alias="CACHE_MAX_ENTRIES")
    cache_ttl_secs: NonNegativeFloat = Field(120.0, alias="CACHE_TTL_SECS")
    disk_cache_path: OptionalPath = Field(None, alias="DISK_CACHE_PATH")
    host_cooldown_secs: NonNegativeFloat = Field(60.0, alias="HOST_COOLDOWN_SECS")
    fast_path_min_links: NonNegativeInt = Field(5, alias="FAST_PATH_MIN_LINKS")
    batch_max_items: PositiveInt = Field(64, alias="BATCH_MAX_ITEMS")
    batch_max_concurrency: PositiveInt = Field(8, alias="BATCH_MAX_CONCURRENCY")
    learn_strategy: bool = Field(False, alias="UJIN_LEARN_STRATEGY")
    strategy_db: OptionalPath = Field(None, alias="UJIN_STRATEGY_DB")
    #: The name of a plugin's scorer.
    scorer: str = Field("", alias="UJIN_SCORER")
    #: The time that obscura, and a browser, may take to load a page.
    fetch_timeout_secs: Duration = Field(30.0, alias="FETCH_TIMEOUT_SECS")
    browser_timeout_secs: Duration = Field(30.0, alias="UJIN_BROWSER_TIMEOUT_SECS")

    enable_breaking_scorer: bool = Field(False, alias="UJIN_BREAKING_SCORER")
    breaking_threshold: NonNegativeFloat = Field(0.4, alias="BREAKING_THRESHOLD")
    corroboration_window_secs: Duration = Field(1800.0, alias="CORROBORATION_WINDOW_SECS")
    corroboration_min_hosts: PositiveInt = Field(3, alias="CORROBORATION_MIN_HOSTS")
    corroboration_max_hosts_for_full_score: PositiveInt = Field(5, alias="CORROBORATION_MAX_HOSTS")
    headline_ring_max: PositiveInt = Field(8192, alias="HEADLINE_RING_MAX")
    tier_weight_source_rank: NonNegativeFloat = Field(
        WEIGHTS["source_rank"], alias="TIER_W_SOURCE_RANK"
    )
    tier_weight_lede_marker: NonNegativeFloat = Field(
        WEIGHTS["lede_marker"], alias="TIER_W_LEDE_MARKER"
    )
    tier_weight_recency: NonNegativeFloat = Field(WEIGHTS["recency"], alias="TIER_W_RECENCY")
    tier_weight_corroboration: NonNegativeFloat = Field(
        WEIGHTS["corroboration"], alias="TIER_W_CORROBORATION"
    )
    tier_weight_trend_overlap: NonNegativeFloat = Field(
        WEIGHTS["trend_overlap"], alias="TIER_W_TREND_OVERLAP"
    )

    def breaking_scorer(self) -> BreakingScorer:
        hosts = self.corroboration_min_hosts, self.corroboration_max_hosts_for_full_score
        return BreakingScorer(
            Corroboration(self.corroboration_window_secs, *hosts, self.headline_ring_max),
            weights={name: getattr(self, f"tier_weight_{name}") for name in WEIGHTS},
            threshold=self.breaking_threshold,
        )

    @classmethod
    def from_env(cls) -> Self:
        return cls.load()
