"""The `api` kind: a value in a JSON reply."""

import json
from collections.abc import Sequence
from typing import Any, TypeVar

from scrapy import Request

from ujin.config import Json, Method, Text
from ujin.config.environment import Options
from ujin.diff import Diff, diff_json
from ujin.diff.data import json_fingerprint
from ujin.errors import Broken
from ujin.extract.decode import decode
from ujin.poll.source import Reading
from ujin.poll.web import WebConfig, WebSource
from ujin.store.baseline import Page
from ujin.utils.values import dig, parse_json

_MISSING = object()


class JsonConfig(WebConfig):
    item_key: Text | None = None
    allow_empty: bool = False


J = TypeVar("J", bound=JsonConfig)


class JsonSource(WebSource[J]):
    """The base class of the source kinds whose value is JSON."""

    def json_request(self, method: str, body: Any) -> Request:
        request = Request(self.url, method=method, headers={"Accept": "application/json"})
        if body is None:
            return request
        request.headers["Content-Type"] = "application/json"
        return request.replace(body=json.dumps(body))

    def parse(self, page: Page) -> Any:
        if self.config.allow_empty and not page.body.strip():
            return None
        return parse_json(decode(page.body, page.content_type))

    def pick(self, data: Any, path: str | None) -> Reading:
        value = dig(data, path, _MISSING)
        if value is _MISSING:
            if not self.config.allow_empty:
                raise Broken(f"the path {path!r} matches nothing")
            value = None
        return Reading(json_fingerprint(value), value, value)

    def value_of(self, payload: Any) -> Any:
        return payload

    def diff(self, old: Any, new: Any) -> Diff:
        return diff_json(old, new, item_key=self.config.item_key)


class ApiConfig(JsonConfig):
    method: Method = "GET"
    json_path: Text | None = None
    json_body: Json = None


class ApiPollable(JsonSource[ApiConfig]):
    stored_name = "ApiPollable"
    Config = ApiConfig

    def default_key(self) -> str:
        return f"{self.config.method}:{self.url}:{self.config.json_path or ''}"

    def origin(self) -> list[Any]:
        return ["api", self.url, self.config.method, self.config.json_body]

    @property
    def conditional(self) -> bool:
        return self.config.method == "GET"

    def request(self) -> Request:
        return self.json_request(self.config.method, self.config.json_body)

    def read(self, pages: Sequence[Page], options: Options) -> Reading:
        return self.pick(self.parse(pages[0]), self.config.json_path)

    def read_blank(self) -> Reading | None:
        return None if self.config.json_path else self.pick(None, None)
