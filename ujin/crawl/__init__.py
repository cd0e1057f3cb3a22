"""Crawling: what to fetch next, fetching it, and keeping what it says."""
