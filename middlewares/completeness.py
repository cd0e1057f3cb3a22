"""Fails a download whose body is cut short, which Scrapy would pass on as if it were whole."""

from typing import Self

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import DownloadFailedError
from scrapy.http import Response
from scrapy.utils.httpobj import urlparse_cached

from ujin.extract.endings import DAMAGED, ends_early, stops_midway
from ujin.handlers.render import RENDERED


class CompletenessMiddleware:
    """Checks each successful reply, before Scrapy decompresses whatever it can of it.

    The download handler has already refused a body that is shorter than its Content-Length, or
    that lacks its last chunk.
    """

    def __init__(self, max_size: int) -> None:
        self._max_size = max_size

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler.settings.getint("DOWNLOAD_MAXSIZE"))

    def process_response(self, request: Request, response: Response) -> Response:
        if 200 <= response.status < 300 and (reason := self._why_incomplete(request, response)):
            raise DownloadFailedError(
                f"{urlparse_cached(request).hostname} cut its reply short: {reason}"
            )
        return response

    def _why_incomplete(self, request: Request, response: Response) -> str | None:
        headers = response.headers
        if response.status == 206 and b"Range" not in request.headers:
            return "it sent HTTP 206 Partial Content, though no part was asked for"
        if response.status == 206 or request.meta.get(RENDERED):
            return None
        # Of several encodings, the last is the outermost.
        encoding = (headers.get(b"Content-Encoding") or b"").decode("latin-1").rpartition(",")[2]
        if (encoding := encoding.strip().lower()) not in ("", "identity"):
            limit = request.meta.get("download_maxsize", self._max_size)
            try:
                is_cut = ends_early(response.body, encoding, limit)
            except DAMAGED:
                return f"the {encoding} stream is damaged"
            return f"the {encoding} stream ends early" if is_cut else None
        if b"Content-Length" in headers or b"Transfer-Encoding" in headers:
            return None
        content_type = (headers.get(b"Content-Type") or b"").decode("latin-1")
        is_cut = stops_midway(response.body, content_type)
        return "the connection closed in the middle of the document" if is_cut else None
