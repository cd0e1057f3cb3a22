"""Makes any Scrapy spider incremental. `extension` ties the parts together."""
