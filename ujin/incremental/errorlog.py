"""Notices a logged error, which is the only sign of an exception that a spider has caught."""

import logging
import re
from contextlib import suppress

from scrapy.crawler import Crawler

_URL = re.compile(r"https?://[^\s<>\"]+")


class ErrorLog(logging.Handler):
    """Notes whether an error is logged that is about neither a dead link nor another spider."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(logging.ERROR)
        self._crawler = crawler
        self.dead_links: set[str] = set()
        self.has_error = False

    def emit(self, record: logging.LogRecord) -> None:
        if getattr(record, "spider", None) in (None, self._crawler.spider):
            self.has_error = self.has_error or not self._names_dead_link(record)

    def _names_dead_link(self, record: logging.LogRecord) -> bool:
        with suppress(TypeError, ValueError, KeyError):  # its arguments do not fit its format
            if found := _URL.search(record.getMessage()):
                return not self.dead_links.isdisjoint((found[0], found[0].rstrip(".,:;')")))
        return False
