"""The way from a tool to the routes: within this process, or to a service that is running."""

import json
from collections.abc import Mapping
from typing import Any, Self

import httpx2
from starlette.types import ASGIApp

from ujin.client import ServiceError
from ujin.config.secrets import destination

# A crawl may well take long, and the MCP client has a timeout of its own.
_TIMEOUT = httpx2.Timeout(3600, connect=10)


class Routes:
    def __init__(self, http: httpx2.AsyncClient) -> None:
        self.http = http

    @classmethod
    def of_app(cls, app: ASGIApp) -> Self:
        transport = httpx2.ASGITransport(app, raise_app_exceptions=False)
        return cls(httpx2.AsyncClient(transport=transport, base_url="http://localhost"))

    @classmethod
    def of_service(cls, base_url: str, api_key: str) -> Self:
        headers = {"X-API-Key": api_key} if api_key else {}
        return cls(
            httpx2.AsyncClient(
                base_url=base_url, headers=headers, timeout=_TIMEOUT, trust_env=False
            )
        )

    async def call(
        self,
        method: str,
        path: str,
        body: Mapping[str, Any] | None = None,
        query: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Any:
        """What is None is left out. Raises `ServiceError` for any reply but a 200."""
        body, query = (
            {k: v for k, v in (part or {}).items() if v is not None} for part in (body, query)
        )
        content = json.dumps(body) if method == "POST" else None
        headers = {"Content-Type": "application/json", **(headers or {})}
        try:
            response = await self.http.request(
                method, path, content=content, params=query, headers=headers
            )
            reply = response.json()
        except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
            raise ServiceError(
                f"{destination(str(self.http.base_url))} gave no answer: {error}"
            ) from None
        if response.status_code != 200:
            raise ServiceError(_reason(reply), response.status_code)
        return reply


def _reason(reply: Any) -> str:
    detail = reply.get("detail", reply.get("error")) if isinstance(reply, dict) else reply
    if isinstance(detail, list):  # the faults of a body that has the wrong shape
        return "; ".join(f"{'.'.join(map(str, f['loc'][1:]))}: {f['msg']}" for f in detail)
    return str(detail)
