"""Carries the calls of the MCP tools to the routes, in this process or in a running service."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import httpx2
from starlette.types import ASGIApp

from ujin.client import ServiceError, parse_reply, request_headers, with_query
from ujin.config.secrets import destination

# A crawl may well take long, and the MCP client has a timeout of its own.
_TIMEOUT = httpx2.Timeout(3600, connect=10)


@dataclass
class Routes:
    """An asynchronous transport for `ujin.client`, so that a long call can be cancelled."""

    http: httpx2.AsyncClient
    api_key: str = field(default="", repr=False)

    @classmethod
    def of_app(cls, app: ASGIApp) -> Self:
        transport = httpx2.ASGITransport(app, raise_app_exceptions=False)
        return cls(httpx2.AsyncClient(transport=transport, base_url="http://localhost"))

    @classmethod
    def of_service(cls, base_url: str, api_key: str) -> Self:
        return cls(
            httpx2.AsyncClient(base_url=base_url, timeout=_TIMEOUT, trust_env=False), api_key
        )

    async def call(
        self,
        method: str,
        path: str,
        body: Mapping[str, Any] | None = None,
        query: Mapping[str, Any] | None = None,
        admin_token: str | None = None,
    ) -> Any:
        """Call a route without the values that are None. Raise `ServiceError` if it refuses."""
        given = {name: value for name, value in (body or {}).items() if value is not None}
        headers = request_headers({"X-API-Key": self.api_key, "X-Admin-Token": admin_token})
        try:
            response = await self.http.request(
                method,
                with_query(path, query or {}),
                content=json.dumps(given) if method == "POST" else None,
                headers=[(name.encode(), value) for name, value in headers.items()],
            )
        except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
            service = destination(str(self.http.base_url))
            raise ServiceError(f"{service} gave no answer: {error}") from None
        return parse_reply(response.status_code, response.content, name_status=False)
