"""Synchronous calls to a ujin service."""

import json
from collections.abc import Mapping
from contextlib import suppress
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any
from urllib.parse import SplitResult, urlencode, urlsplit

from ujin.errors import ConfigError, UjinError


class ServiceError(UjinError):
    """The service refused, with this `status`; or it gave no answer, and `status` is None."""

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
    url = address_of(base_url)
    kind = HTTPSConnection if url.scheme == "https" else HTTPConnection
    connection = kind(url.hostname or "", url.port or kind.default_port, timeout=timeout)
    data = None if body is None else json.dumps(body).encode()
    headers = {"Content-Type": "application/json", "Accept": "application/json"}
    headers |= {name: token for name, token in tokens.items() if token}
    try:
        connection.request(method, url.path.rstrip("/") + path, data, headers)
        response = connection.getresponse()
        raw = response.read()
    except (OSError, HTTPException) as error:
        raise ServiceError(f"{url.hostname}:{connection.port} did not answer: {error}") from None
    except ValueError:  # its text would quote the token
        raise ConfigError("a key or a token should be one line of plain text") from None
    finally:
        connection.close()
    try:
        reply = json.loads(raw)
    except ValueError:
        raise ServiceError(f"HTTP {response.status}, with no JSON", response.status) from None
    if response.status != 200:
        detail = reply.get("detail", reply.get("error")) if isinstance(reply, dict) else reply
        raise ServiceError(f"HTTP {response.status}: {detail}", response.status)
    return reply


def address_of(base_url: str) -> SplitResult:
    with suppress(ValueError):
        url = urlsplit(base_url)
        if url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return url
    raise ConfigError("base_url should look like http://127.0.0.1:PORT")


class RemoteServer:
    """Each method gives the JSON of the route of its name, and takes its query as keywords."""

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
        asked = urlencode({name: value for name, value in query.items() if value is not None})
        return call_service(
            self._address, "GET", f"{path}?{asked}", None, self._tokens, self._timeout
        )
