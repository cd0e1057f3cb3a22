"""A synchronous client of `ujin jobs-serve`."""

import builtins
from collections.abc import Mapping
from functools import partial
from typing import Any, Self
from urllib.parse import quote

from ujin.client import ServiceError, address_of, call_service

__all__ = ["JobsClient", "ServiceError"]

Reply = dict[str, Any]


class JobsClient:
    """Calls the routes of jobs. Each call opens its own connection, so threads may share one."""

    def __init__(self, base_url: str, *, api_key: str | None = None, timeout: float = 30) -> None:
        address, tokens = address_of(base_url).geturl(), {"X-API-Key": api_key}
        self._call = partial(call_service, address, tokens=tokens, timeout=timeout)

    def create(self, spec: Mapping[str, Any]) -> str:
        return str(self._object("POST", "/jobs", spec)["id"])

    def list(self) -> builtins.list[Reply]:
        return self._array("/jobs")

    def get(self, job_id: str) -> Reply:
        return self._object("GET", _job_path(job_id))

    def update(self, job_id: str, spec: Mapping[str, Any]) -> Reply:
        return self._object("PUT", _job_path(job_id), spec)

    def delete(self, job_id: str) -> Reply:
        return self._object("DELETE", _job_path(job_id))

    def run(self, job_id: str) -> Reply:
        return self._object("POST", f"{_job_path(job_id)}/run")

    def pause(self, job_id: str) -> Reply:
        return self._object("POST", f"{_job_path(job_id)}/pause")

    def resume(self, job_id: str) -> Reply:
        return self._object("POST", f"{_job_path(job_id)}/resume")

    def runs(self, job_id: str, limit: int = 50) -> builtins.list[Reply]:
        return self._array(f"{_job_path(job_id)}/runs?limit={limit:d}")

    def events(self, job_id: str, limit: int = 50) -> builtins.list[Reply]:
        return self._array(f"{_job_path(job_id)}/events?limit={limit:d}")

    def results(self, job_id: str, limit: int = 50) -> builtins.list[Reply]:
        return self._array(f"{_job_path(job_id)}/results?limit={limit:d}")

    def changes(self, job_id: str, limit: int = 50) -> builtins.list[Reply]:
        return self._array(f"{_job_path(job_id)}/changes?limit={limit:d}")

    def why(self, job_id: str) -> Reply:
        return self._object("GET", f"{_job_path(job_id)}/why")

    def content(self, job_id: str) -> Reply:
        return self._object("GET", f"{_job_path(job_id)}/content")

    def health(self) -> Reply:
        return self._object("GET", "/health")

    def metrics(self) -> Reply:
        return self._object("GET", "/metrics")

    def kinds(self) -> Reply:
        return self._object("GET", "/kinds")

    def reload_plugins(self) -> Reply:
        return self._object("POST", "/plugins/reload")

    def close(self) -> None:
        """Do nothing, since no connection outlasts its call."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _object(self, method: str, path: str, body: Mapping[str, Any] | None = None) -> Reply:
        return dict(self._call(method, path, body))

    def _array(self, path: str) -> builtins.list[Reply]:
        return [*self._call("GET", path, None)]


def _job_path(job_id: str) -> str:
    return f"/jobs/{quote(job_id, safe='')}"
