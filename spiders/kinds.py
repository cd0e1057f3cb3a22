"""A spider for each source kind, whose arguments are that kind's config keys."""

from ujin.errors import ConfigError
from ujin.jobs.parse import parse_target
from ujin.jobs.targets import Plan

from .base import structured
from .polling import PollingSpider

# Text that may well begin with a brace or a bracket.
_NEVER_JSON = ("query", "key", "results_selector", "term")


class KindSpider(PollingSpider):
    """scrapy crawl ujin.site -a url=https://example.com -a selectors='["h1"]'"""

    kind: str

    def plan(self) -> Plan:
        config = {k: v if k in _NEVER_JSON else structured(k, v) for k, v in self.arguments.items()}
        return Plan([parse_target(self.kind, config, self.defaults())], self.pace())


class AmazonSpider(KindSpider):
    name, kind = "ujin.amazon_search", "amazon_search"


class ApiSpider(KindSpider):
    name, kind = "ujin.api", "api"


class BrowserSpider(KindSpider):
    name, kind = "ujin.browser", "browser"


class CommandSpider(KindSpider):
    name, kind = "ujin.command", "command"


class CrawlKindSpider(KindSpider):
    name, kind = "ujin.crawl", "crawl"


class GraphQLSpider(KindSpider):
    name, kind = "ujin.graphql", "graphql"


class HttpSpider(KindSpider):
    name, kind = "ujin.http", "http"


class ListSpider(KindSpider):
    name, kind = "ujin.list", "list"


class MarketplaceSpider(KindSpider):
    name, kind = "ujin.marketplace_search", "marketplace_search"


class ProductSpider(KindSpider):
    name, kind = "ujin.product", "product"


class RssSpider(KindSpider):
    name, kind = "ujin.rss", "rss"


class ScrapeKindSpider(KindSpider):
    name, kind = "ujin.scrape", "scrape"


class SiteSpider(KindSpider):
    name, kind = "ujin.site", "site"


class SitemapSpider(KindSpider):
    name, kind = "ujin.sitemap", "sitemap"


class SpiderKindSpider(KindSpider):
    """scrapyd keeps `project` and `spider_name` for itself, so there give `config`, as JSON."""

    name, kind = "ujin.spider", "spider"

    def plan(self) -> Plan:
        config = structured("config", self.arguments.pop("config", {}))
        if not isinstance(config, dict):
            raise ConfigError("the argument 'config' should be a JSON object")
        self.arguments |= config
        return super().plan()


class WatchlistSpider(KindSpider):
    name, kind = "ujin.watchlist", "watchlist"


class MastodonSpider(KindSpider):
    name, kind = "ujin.mastodon", "mastodon"


class TruthSpider(KindSpider):
    name, kind = "ujin.truth", "truth"


class TwitterSpider(KindSpider):
    name, kind = "ujin.twitter", "twitter"


class XSpider(KindSpider):
    name, kind = "ujin.x", "x"


class TrendsSpider(KindSpider):
    name, kind = "ujin.x_trends", "x_trends"
