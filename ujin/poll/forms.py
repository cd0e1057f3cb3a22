"""The keys `method`, `form` and `body`, for a page that answers something other than a GET."""

import json
from typing import Annotated, Any, Self
from urllib.parse import urlencode, urlsplit

from pydantic import Field, model_validator
from scrapy import Request

from ujin.config import Config, Method, Text
from ujin.config.secrets import SECRET_NAME
from ujin.errors import PollError
from ujin.fetch import Fetcher, Page
from ujin.fetch.replies import Moved, check_redirect, check_status, check_wall, page_of, response_of
from ujin.utils.urls import host_of, shares_credentials
from ujin.utils.values import encodable_text

_FORM_TYPE = "application/x-www-form-urlencoded"


class RequestKeys(Config):
    """What is sent to a page. The method is POST if there is a `form` or a `body`."""

    method: Method | None = None
    form: dict[Text, Text | list[Text]] | None = None
    body: Annotated[Text, Field(max_length=1_000_000)] | None = None
    render: bool = False

    @model_validator(mode="after")
    def _can_be_sent(self) -> Self:
        if self.form is not None and self.body is not None:
            raise ValueError("give either 'form' or 'body', not both")
        if self.render and not self.is_plain_get:
            raise ValueError("a browser can only GET a page, so fill in its form with 'actions'")
        return self

    @property
    def sent_method(self) -> str:
        return self.method or ("GET" if self.form is None and self.body is None else "POST")

    @property
    def is_plain_get(self) -> bool:
        return self.sent_method == "GET" and not (self.form or self.body)

    def request_to(self, url: str) -> Request:
        """Build the request. As in a browser, a form that is sent by GET goes in the query."""
        if self.form is None:
            body = encodable_text(self.body or "")
        else:
            body = urlencode(self.form, doseq=True, errors="replace")
            if self.sent_method == "GET":
                parts = urlsplit(url)
                query = "&".join(filter(None, [parts.query, body]))
                return Request(parts._replace(query=query).geturl())
        headers = {"Content-Type": _media_type(body)} if body else {}
        return Request(url, method=self.sent_method, body=body, headers=headers)


def request_identity(keys: RequestKeys) -> list[Any]:
    """Return what tells a request from a plain GET. A new password in a form keeps the state."""
    if keys.method in (None, "GET") and keys.form is None and keys.body is None:
        return []
    fields = {k: v for k, v in sorted((keys.form or {}).items()) if not SECRET_NAME.search(k)}
    return [keys.sent_method, fields, keys.body]


async def submit(fetcher: Fetcher, keys: RequestKeys, url: str) -> Page:
    """Send a page its form or body, and return the reply.

    A 302 or a 303 leads to the result, which is fetched with a GET. Any other redirect says that
    the form itself has moved, so it is sent again, but only within its origin: it may hold a
    password. A GET in its place would watch the blank form for good.
    """
    for _ in range(fetcher.options.max_redirects + 1):
        request = fetcher.request(keys.request_to(url), dont_redirect=True)
        response = await fetcher.send(request)
        try:
            check_redirect(response)
        except Moved as moved:
            if response.status in (302, 303) or not (request.body or request.method != "GET"):
                page = await fetcher.get(moved.location)
                await check_wall(request, response_of(page, request))
                return page
            if not shares_credentials(url, moved.location):
                raise PollError(
                    f"it has moved to {host_of(moved.location)}, another origin, to which ujin "
                    "does not pass on what it sends; give the new URL",
                    status=response.status,
                ) from None
            url = moved.location
        else:
            await check_status(response)
            if response.status == 304:
                raise PollError.uncached()
            return page_of(response)
    raise PollError(f"more than {fetcher.options.max_redirects} redirects (UJIN_MAX_REDIRECTS)")


def _media_type(body: str) -> str:
    try:
        json.loads(body)
    except (ValueError, RecursionError):
        return "application/xml" if body.lstrip().startswith("<") else _FORM_TYPE
    return "application/json"
