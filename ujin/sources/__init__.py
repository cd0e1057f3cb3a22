"""Feeds, sitemaps, OPML and platforms. What is exported here only parses."""

from ujin.sources.discovery import find_feeds, find_sitemaps
from ujin.sources.feed import FeedEntry, parse_feed
from ujin.sources.opml import Outline, parse_opml
from ujin.sources.sitemap import Sitemap, SitemapEntry, parse_sitemap

__all__ = [
    "FeedEntry",
    "Outline",
    "Sitemap",
    "SitemapEntry",
    "find_feeds",
    "find_sitemaps",
    "parse_feed",
    "parse_opml",
    "parse_sitemap",
]
