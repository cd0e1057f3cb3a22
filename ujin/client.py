"""The client of ujin's own HTTP services: how a call is built, sent and its reply read."""

import json
import re
from collections.abc import Mapping
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any
from urllib.parse import SplitResult, urlencode, urlsplit

from ujin.errors import ConfigError, UjinError


class ServiceError(UjinError):
    """A service refused a call with the HTTP `status`, or gave no answer and `status` is None."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


def call_service(
    base_url: str,
    method: str,
    path: str,
    body: Mapping[str, Any] | None,
    tokens: Mapping[str, str | None],
    timeout: float,
) -> Any:
    """Call a route, and return the JSON of its reply. `tokens` maps header names to secrets."""
    url, headers = address_of(base_url), request_headers(tokens)
    connect = HTTPSConnection if url.scheme == "https" else HTTPConnection
    host, port = url.hostname or "", url.port or connect.default_port
    data = None if body is None else json.dumps(body).encode()
    try:
        with closing(connect(host, port, timeout=timeout)) as connection:
            connection.request(method, url.path.rstrip("/") + path, data, headers)
            response = connection.getresponse()
            content = response.read()
    except (OSError, HTTPException, UnicodeError) as error:
        raise ServiceError(f"{host}:{port} did not answer: {error}") from None
    return parse_reply(response.status, content)


def with_query(path: str, query: Mapping[str, Any]) -> str:
    """Add a query string to a path, leaving out the values that are None."""
    given = {name: value for name, value in query.items() if value is not None}
    return f"{path}?{urlencode(given, errors='replace')}" if given else path


def request_headers(tokens: Mapping[str, str | None]) -> dict[str, bytes]:
    """Return the headers of a call, with each of the tokens that is set."""
    headers = {"Content-Type": "application/json", "Accept": "application/json"}
    headers |= {name: token for name, token in tokens.items() if token}
    # An HTTP library would refuse such a token too, but its error would quote the secret.
    if not all(re.fullmatch(r"[\t -~\xa0-\xff]*", value) for value in headers.values()):
        raise ConfigError("a key or a token should be one line of plain text")
    return {name: value.strip().encode("latin-1") for name, value in headers.items()}


def parse_reply(status: int, content: bytes, *, name_status: bool = True) -> Any:
    """Return the JSON of a 200. Raise `ServiceError`, with the service's reason, for the rest."""
    try:
        reply = json.loads(content)
    except ValueError:
        raise ServiceError(f"HTTP {status}, with no JSON", status) from None
    if status == 200:
        return reply
    reason = reply.get("detail", reply.get("error")) if isinstance(reply, dict) else reply
    with suppress(LookupError, TypeError):
        if isinstance(reason, list):  # FastAPI lists the errors of a body with the wrong shape
            reason = "; ".join(f"{'.'.join(map(str, e['loc'][1:]))}: {e['msg']}" for e in reason)
    raise ServiceError(f"HTTP {status}: {reason}" if name_status else str(reason), status)


def address_of(base_url: str) -> SplitResult:
    """Split the URL of a service, or raise `ConfigError` if it is not one."""
    with suppress(ValueError):
        url = urlsplit(base_url)
        if url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return url
    raise ConfigError("base_url should look like http://127.0.0.1:PORT")


class RemoteServer:
    """A synchronous client of the routes of page properties.

    Each method returns the JSON of the route that it is named for. Keywords become the query.
    """

    def __init__(self, address: str, *, api_key: str | None = None, timeout: float = 180) -> None:
        self._address = address if "://" in address else f"http://{address}"
        self._tokens, self._timeout = {"X-API-Key": api_key}, timeout

    def get_getj(self, url: str, **query: Any) -> list[dict[str, Any]]:
        return list(self._get("/getj", url=url, **query))

    def get_findj(self, url: str | None = None, **query: Any) -> list[dict[str, Any]]:
        return list(self._get("/findj", url=url, **query))

    def get_historyj(self) -> list[dict[str, Any]]:
        return list(self._get("/historyj"))

    def get_infoj(self) -> list[dict[str, Any]]:
        return list(self._get("/infoj"))

    def get_socialj(self, url: str) -> dict[str, Any]:
        return dict(self._get("/socialj", url=url))

    def get_linkj(self, url: str) -> dict[str, Any]:
        return dict(self._get("/linkj", url=url))

    def get_feedsj(self, url: str) -> dict[str, Any]:
        return dict(self._get("/feedsj", url=url))

    def _get(self, path: str, **query: Any) -> Any:
        path = with_query(path, query)
        return call_service(self._address, "GET", path, None, self._tokens, self._timeout)
