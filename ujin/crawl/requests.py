"""Converts between a Scrapy request and the JSON that a frontier stores beside its URL.

Scrapy's own queues use pickle, by which whoever can write to the queue could run code.
"""

import json
from typing import Any

from scrapy import Request, Spider
from scrapy.utils.request import request_from_dict

from ujin.store.crawls import FrontierLink

#: In the meta of a request that the crawl has made: its link, and its URL as Scrapy escaped it.
LINK = "ujin_link"
#: In the meta of a request that the scheduler has handed out: its `CrawledLink`.
OUTCOME = "ujin_outcome"

# The frontier has its own columns for some of these keys, and the others are of an earlier page.
_NOT_STORED = (LINK, OUTCOME, "depth", "result", "allow_offsite", "is_start_request")
_ATTRIBUTES = ("cookies", "flags", "cb_kwargs", "priority", "dont_filter")


def dump_request(request: Request, spider: Spider, *, is_page: bool) -> str | None:
    """Return the JSON of what a request has besides its URL, or None if it has nothing else.

    Raise ValueError if JSON cannot hold the request exactly.
    """
    fields: dict[str, Any] = {name: getattr(request, name) for name in _ATTRIBUTES}
    fields |= {
        "method": None if request.method == "GET" else request.method,
        "body": request.body.decode("latin-1"),
        "headers": {
            name.decode("latin-1"): [value.decode("latin-1") for value in values]
            for name, values in request.headers.items()
        },
        "meta": {key: value for key, value in request.meta.items() if key not in _NOT_STORED},
        "callback": None if is_page else _method_name(request.callback, spider),
        "errback": _method_name(request.errback, spider),
    }
    if request.meta.get("allow_offsite") and not is_page:
        fields["meta"]["allow_offsite"] = True
    if not (fields := {name: value for name, value in fields.items() if value}):
        return None
    try:
        text = json.dumps(fields)
    except TypeError as error:
        raise ValueError(str(error)) from None
    if json.loads(text) != fields:
        raise ValueError("JSON would change a tuple, or a key that is not a string")
    return text


def load_request(link: FrontierLink, spider: Spider) -> Request:
    """Rebuild a link's request. Raise ValueError if its URL, callback or errback is unusable."""
    if not (link.is_page or link.request):
        raise ValueError("it was kept in the memory of another process")
    fields: dict[str, Any] = json.loads(link.request or "{}")
    fields.pop("_class", None)  # which Scrapy would import
    fields["body"] = fields.get("body", "").encode("latin-1")
    fields["headers"] = {
        name: [value.encode("latin-1") for value in values]
        for name, values in fields.get("headers", {}).items()
    }
    return request_from_dict(fields | {"url": link.url}, spider=spider)


def _method_name(method: Any, spider: Spider) -> str | None:
    if method is None:
        return None
    name: str = getattr(method, "__name__", "")
    if getattr(spider, name, None) != method:
        raise ValueError(f"{method!r} is not a method of the spider")
    return name
