"""A synchronous client of a service's page properties."""

from typing import Any
from urllib.parse import urlencode

from ujin.remote import ServiceError, call_service

__all__ = ["RemoteServer", "ServiceError"]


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
