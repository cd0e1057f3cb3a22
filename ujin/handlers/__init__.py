"""Scrapy download handlers, and the egress guard that limits where they may connect."""
