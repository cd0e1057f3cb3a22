"""Follows redirects, and leaves behind what was meant for the first host."""

from scrapy import Request
from scrapy.downloadermiddlewares import redirect
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response

from ujin.handlers.context import apply_validators
from ujin.utils.urls import shares_credentials

# Any other header may be a credential: Scrapy knows Authorization, but not X-Api-Key, nor
# that the Referer may have a token in it.
_HARMLESS = frozenset(
    [
        b"Accept",
        b"Accept-Encoding",
        b"Accept-Language",
        b"Content-Type",
        b"Proxy-Authorization",
        b"User-Agent",
    ]
)


class RedirectMiddleware(redirect.RedirectMiddleware):
    def process_response(self, request: Request, response: Response) -> Request | Response:  # type: ignore[override]
        if not 300 <= response.status < 400 or response.status == 304:
            return response
        try:
            result = super().process_response(request, response)
        except IgnoreRequest:
            raise IgnoreRequest(
                f"more than {self.max_redirect_times} redirects "
                "(UJIN_MAX_REDIRECTS, or REDIRECT_MAX_TIMES)"
            ) from None
        if isinstance(result, Request):
            if not shares_credentials(request.url, result.url):
                for name in set(result.headers) - _HARMLESS:
                    del result.headers[name]
            apply_validators(result)
        return result
