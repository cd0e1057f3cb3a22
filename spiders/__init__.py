"""ujin's spiders. Add "ujin.spiders" to SPIDER_MODULES to run them in your project."""

from .crawl import SiteCrawlSpider
from .poll import PollSpider
from .scrape import ScrapeSpider

__all__ = ["PollSpider", "ScrapeSpider", "SiteCrawlSpider"]
