"""One-shot scraping: a URL in, clean data out."""

from ujin.extract.headline import Link
from ujin.scrape.config import ScrapeConfig
from ujin.scrape.result import Article, HostCooldown, ScrapeError, ScrapeResult
from ujin.scrape.scorer import NullScorer, Scorer
from ujin.scrape.service import ScrapeService, build_scrape_service

__all__ = [
    "Article",
    "HostCooldown",
    "Link",
    "NullScorer",
    "Scorer",
    "ScrapeConfig",
    "ScrapeError",
    "ScrapeResult",
    "ScrapeService",
    "build_scrape_service",
]
