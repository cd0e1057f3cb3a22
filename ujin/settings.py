"""The Scrapy project that `scrapy crawl` uses in a checkout, and scrapyd in our egg."""

BOT_NAME = "ujin"
ADDONS = {"ujin.Addon": 0}
SPIDER_MODULES = ["ujin.spiders"]

TWISTED_REACTOR_ENABLED = False
FEED_EXPORT_ENCODING = "utf-8"
LOG_LEVEL = "INFO"
