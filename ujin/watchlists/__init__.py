"""Watchlists and the feed reader: two views of the same sources and items."""
