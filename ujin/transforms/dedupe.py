"""`dedupe`: only what no earlier change has had."""

from collections.abc import Iterable
from typing import Any

from pydantic import Field, ValidationInfo, field_validator

from ujin.config import Config, Text
from ujin.transforms.base import Event, Transform, TransformContext, identity
from ujin.utils.values import fingerprint

_MOST_FOR_CALLERS = 1_000_000


class DedupeConfig(Config):
    key: Text | None = None
    max: int = Field(4096, gt=0, le=10**9)

    @field_validator("max")
    @classmethod
    def _within_a_callers_limit(cls, most: int, info: ValidationInfo) -> int:
        if info.context and most > _MOST_FOR_CALLERS:
            raise ValueError(f"a caller's job may remember at most {_MOST_FOR_CALLERS}")
        return most


class Dedupe(Transform[DedupeConfig]):
    stored_name = "transform.dedupe"
    Config = DedupeConfig

    @property
    def memory(self) -> tuple[str, int]:
        return self.config.key or "", self.config.max

    def run(self, event: Event, scope: TransformContext) -> Iterable[Event]:
        payload: Any = event.get("payload")
        if not self.config.key:
            # The chunks of one change share its fingerprint, and are not repeats of each other.
            name = _name(event.get("fingerprint") or payload)
            scope.met[name] = None
            return [] if name in scope.remembered else [event]
        if isinstance(payload, list):
            fresh = self._unseen(payload, scope)
            return [event | {"payload": fresh}] if fresh else []
        if _is_feed(payload):
            fresh = self._unseen(payload["items"], scope)
            return [event | {"payload": _feed_of(payload, fresh)}] if fresh else []
        return [event] if self._unseen([payload], scope) else []

    def _unseen(self, items: list[Any], scope: TransformContext) -> list[Any]:
        fresh = []
        for item in items:
            name = _name(value := identity(item, self.config.key))
            # In a database of format 3, a link is remembered with the secret of its URL in it.
            for secret, label in scope.variables if isinstance(value, str) else ():
                value = value.replace(label, secret)
            is_known = name in scope.remembered or (
                scope.variables and _name(value) in scope.remembered
            )
            if not is_known and name not in scope.met:
                fresh.append(item)
            scope.met[name] = None
        return fresh


def _name(value: Any) -> str:
    return fingerprint(value)[:24]  # the same for 1 and "1"


def _is_feed(payload: Any) -> Any:
    lists = "items", "new_items", "urls", "new_urls"
    return isinstance(payload, dict) and all(isinstance(payload.get(name), list) for name in lists)


def _feed_of(payload: dict[str, Any], items: list[Any]) -> dict[str, Any]:
    """A feed's payload with only these entries, in each of its lists."""
    kept = {_name(identity(item, key)) for item in items for key in ("id", "url")}
    return payload | {
        "items": items,
        "new_items": [item for item in payload["new_items"] if _name(identity(item, "id")) in kept],
        **{
            key: [url for url in payload[key] if _name(url) in kept] for key in ("urls", "new_urls")
        },
    }
