"""The settings of scraping."""

from typing import Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from ujin.config import Duration
from ujin.options import FetchOptions, OptionalPath


class ScrapeConfig(FetchOptions):
    """Each field is a keyword, and also has a variable, which `from_env` reads."""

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
    #: For obscura, and for a browser, to load a page.
    fetch_timeout_secs: Duration = Field(30.0, alias="FETCH_TIMEOUT_SECS")
    browser_timeout_secs: Duration = Field(30.0, alias="UJIN_BROWSER_TIMEOUT_SECS")

    @classmethod
    def from_env(cls) -> Self:
        return cls.load()
