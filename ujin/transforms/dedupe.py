"""The `dedupe` transform, which drops the items or events that an earlier change has had."""

from collections.abc import Iterable
from typing import Any

from pydantic import Field, ValidationInfo, field_validator

from ujin.config import Config, Text
from ujin.transforms.base import Event, Transform, TransformContext, identity
from ujin.utils.values import fingerprint

_CALLER_MAX = 1_000_000


class DedupeConfig(Config):
    key: Text | None = None
    max: int = Field(4096, gt=0, le=10**9)

    @field_validator("max")
    @classmethod
    def _within_a_callers_limit(cls, size: int, info: ValidationInfo) -> int:
        if info.context and size > _CALLER_MAX:
            raise ValueError(f"a caller's job may remember at most {_CALLER_MAX}")
        return size


class Dedupe(Transform[DedupeConfig]):
    """Drops items seen before by their `key` or, with no key, events by their fingerprint."""

    stored_name = "transform.dedupe"
    Config = DedupeConfig

    @property
    def memory(self) -> tuple[str, int]:
        return self.config.key or "", self.config.max

    def run(self, event: Event, context: TransformContext) -> Iterable[Event]:
        payload: Any = event.get("payload")
        if not self.config.key:
            # The chunks of one change share its fingerprint, and are not repeats of each other.
            digest = _hash(event.get("fingerprint") or payload)
            context.seen[digest] = None
            return [] if digest in context.remembered else [event]
        if isinstance(payload, list):
            fresh = self._unseen(payload, context)
            return [event | {"payload": fresh}] if fresh else []
        if _is_feed(payload):
            fresh = self._unseen(payload["items"], context)
            return [event | {"payload": _feed_of(payload, fresh)}] if fresh else []
        return [event] if self._unseen([payload], context) else []

    def _unseen(self, items: list[Any], context: TransformContext) -> list[Any]:
        fresh = []
        for item in items:
            digest = _hash(value := identity(item, self.config.key))
            # Databases of format 3 remember a link with its secret unmasked, so try that form too.
            for secret, label in context.variables if isinstance(value, str) else ():
                value = value.replace(label, secret)
            is_known = digest in context.remembered or (
                context.variables and _hash(value) in context.remembered
            )
            if not is_known and digest not in context.seen:
                fresh.append(item)
            context.seen[digest] = None
        return fresh


def _hash(value: Any) -> str:
    return fingerprint(value)[:24]  # 1 and "1" get the same hash


def _is_feed(payload: Any) -> Any:
    lists = "items", "new_items", "urls", "new_urls"
    return isinstance(payload, dict) and all(isinstance(payload.get(key), list) for key in lists)


def _feed_of(payload: dict[str, Any], items: list[Any]) -> dict[str, Any]:
    """Return a feed's payload with each of its lists reduced to these entries."""
    kept = {_hash(identity(item, key)) for item in items for key in ("id", "url")}
    new_items = [item for item in payload["new_items"] if _hash(identity(item, "id")) in kept]
    urls = {key: [u for u in payload[key] if _hash(u) in kept] for key in ("urls", "new_urls")}
    return payload | {"items": items, "new_items": new_items} | urls
