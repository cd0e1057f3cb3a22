"""The base of the transform kinds. They never edit an event, so its parts can be shared."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ujin.config import Config, Text
from ujin.config.environment import Options
from ujin.config.kind import Kind
from ujin.errors import Broken
from ujin.utils.values import dig, put

Event = dict[str, Any]


class PathConfig(Config):
    path: Text = "payload"


C = TypeVar("C", bound=Config)
T = TypeVar("T")
P = TypeVar("P", bound=PathConfig)


@dataclass
class TransformContext:
    """What one transform may use while it works on the events of one change."""

    options: Options
    #: What it has met in earlier changes, and then in this one, in order.
    remembered: Set[str] = frozenset()
    met: dict[str, None] = field(default_factory=dict)
    #: The value and the `${NAME}` of each variable that has been taken out of the source's pages.
    variables: Sequence[tuple[str, str]] = ()

    def paced(self, items: Iterable[T]) -> Iterator[T]:
        """Go through `items` on one thread, for as long as a transform may keep it busy."""
        began, limit = time.thread_time(), self.options.transform_timeout_secs
        for item in items:
            if time.thread_time() - began > limit:
                raise Broken(f"it took over {limit:g} s (UJIN_TRANSFORM_TIMEOUT_SECS)")
            yield item

    def check_size(self, size: int) -> None:
        if size > (limit := self.options.max_transform_bytes):
            raise Broken(f"its events are over {limit} bytes in all (UJIN_MAX_TRANSFORM_BYTES)")


class Transform(Kind[C], ABC):
    @property
    def memory(self) -> tuple[str, int] | None:
        """For a kind that remembers: what of, and how much of it."""
        return None

    @abstractmethod
    def run(self, event: Event, scope: TransformContext) -> Iterable[Event]:
        """The events that take this one's place. Runs on a thread, and does no I/O."""


class ListTransform(Transform[P]):
    """Replaces the list at `path`, and leaves anything else there alone."""

    @abstractmethod
    def rework(self, items: list[Any]) -> list[Any]: ...

    def run(self, event: Event, scope: TransformContext) -> Iterable[Event]:
        items = dig(event, self.config.path)
        yield put(event, self.config.path, self.rework(items)) if isinstance(items, list) else event


class RecordTransform(Transform[P]):
    """Replaces the dict at `path`, or each dict of the list there."""

    @abstractmethod
    def rework(self, record: dict[str, Any]) -> dict[str, Any]: ...

    def run(self, event: Event, scope: TransformContext) -> Iterable[Event]:
        value = dig(event, self.config.path)
        if isinstance(value, list):
            scope.check_size(len(value) * len(self.config_json))  # the most that it can add
            value = [
                self.rework(item) if isinstance(item, dict) else item for item in scope.paced(value)
            ]
        elif isinstance(value, dict):
            value = self.rework(value)
        yield event if value is None else put(event, self.config.path, value)


def identity(item: Any, key: str | None) -> Any:
    """What an item is known by. One that lacks the key is known by all of it."""
    found = dig(item, key)
    return item if found is None else found
