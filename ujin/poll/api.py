"""The `api` kind: a value in a JSON reply."""

import json
import re
from collections.abc import Sequence
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator
from scrapy import Request

from ujin.config import Json, Method, Text
from ujin.config.environment import Options
from ujin.diff import Diff, diff_json
from ujin.diff.data import json_fingerprint
from ujin.errors import Broken
from ujin.extract import jsonpath
from ujin.extract.decode import decode
from ujin.poll.source import Reading
from ujin.poll.web import WebConfig, WebSource
from ujin.store.baseline import Page
from ujin.utils.values import dig, parse_json

_MISSING = object()
_JSONPATH_ONLY = re.compile(r"\$(?:\.\.|\.\*|\[|\..*(?:\[|\.\.|\.\*))")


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
        return self.reading_of(dig(data, path, _MISSING), path)

    def reading_of(self, value: Any, path: str | None, empty: Any = None) -> Reading:
        if value is _MISSING:
            if not self.config.allow_empty:
                raise Broken(f"the path {path!r} matches nothing")
            value = empty
        return Reading(json_fingerprint(value), value, value)

    def value_of(self, payload: Any) -> Any:
        return payload

    def diff(self, old: Any, new: Any) -> Diff:
        return diff_json(old, new, item_key=self.config.item_key)


def _checked_path(path: str) -> str:
    return jsonpath.checked_jsonpath(path) if _JSONPATH_ONLY.match(path) else path


def _is_jsonpath(path: str, data: Any) -> bool:
    """Return whether a path is JSONPath, and not a dotted path with a key like `$` or `$ref`."""
    if _JSONPATH_ONLY.match(path):
        return True
    if path.partition(".")[0] != "$" or (isinstance(data, dict) and "$" in data):
        return False
    try:
        return bool(jsonpath.checked_jsonpath(path))
    except ValueError as error:
        raise Broken(f"{error}; write an index as [0], and an unusual name as ['a-b']") from None


class ApiConfig(JsonConfig):
    method: Method = "GET"
    json_path: Annotated[Text, AfterValidator(_checked_path)] | None = None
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
        data, path = self.parse(pages[0]), self.config.json_path
        if not (path and _is_jsonpath(path, data)):
            return self.pick(data, path)
        values, is_singular = jsonpath.find(path, data)
        if is_singular:
            return self.reading_of(values[0] if values else _MISSING, path)
        return self.reading_of(values or _MISSING, path, [])

    def read_blank(self) -> Reading | None:
        return None if self.config.json_path else self.pick(None, None)
