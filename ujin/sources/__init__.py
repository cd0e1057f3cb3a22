"""Parsers for the formats that sources publish."""

from ujin.sources.feed import FeedEntry, parse_feed

__all__ = ["FeedEntry", "parse_feed"]
