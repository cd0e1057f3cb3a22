"""The one way in which ujin downloads: prepare a request, send it, and judge the reply."""

from ujin.fetch.fetcher import FetchConfig, Fetcher, UrlConfig, fetch
from ujin.store.baseline import Page

__all__ = ["FetchConfig", "Fetcher", "Page", "UrlConfig", "fetch"]
