"""The base classes of transforms. A transform never mutates an event, so events can share parts."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ujin.config import Config, Text
from ujin.config.environment import Options
from ujin.config.kind import Kind
from ujin.errors import Broken
from ujin.transforms.asks import Question
from ujin.transforms.conditions import PastSeries
from ujin.transforms.focus import ChangePart, WholeChange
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
    #: The item hashes that this step saw in earlier changes, and those it sees now, in order.
    remembered: Set[str] = frozenset()
    seen: dict[str, None] = field(default_factory=dict)
    #: The value and the `${NAME}` of each variable that was masked in the source's pages.
    variables: Sequence[tuple[str, str]] = ()
    #: What this step stored after the last change, and the past of the numbers that have moved.
    state: dict[str, Any] = field(default_factory=dict)
    series: PastSeries = field(default_factory=dict)
    change: WholeChange = field(default_factory=lambda: WholeChange({}))
    #: The parts of the change that the current event is about, or None while it is about all.
    focus: Sequence[ChangePart] | None = None

    @property
    def parts(self) -> Sequence[ChangePart]:
        return self.change.parts if self.focus is None else self.focus

    @parts.setter
    def parts(self, parts: Sequence[ChangePart]) -> None:
        self.focus = parts

    def timed(self, items: Iterable[T]) -> Iterator[T]:
        """Yield `items`, and raise `Broken` once the loop has used too much CPU time."""
        began, limit = time.thread_time(), self.options.transform_timeout_secs
        for item in items:
            if time.thread_time() - began > limit:
                raise Broken(f"it took over {limit:g} s (UJIN_TRANSFORM_TIMEOUT_SECS)")
            yield item

    def check_size(self, size: int) -> None:
        if size > (limit := self.options.max_transform_bytes):
            raise Broken(f"its events are over {limit} bytes in all (UJIN_MAX_TRANSFORM_BYTES)")


class Transform(Kind[C], ABC):
    """One step between a change and its sinks, which turns an event into any number of events."""

    @property
    def memory(self) -> tuple[str, int] | None:
        """The name and size of the step's memory of earlier changes, or None if it has none."""
        return None

    @property
    def state_name(self) -> str | None:
        """The name under which the step stores a state with each baseline, if it has one."""
        return None

    @property
    def looks_back(self) -> float:
        """How many seconds of each number's series the step needs."""
        return 0.0

    @property
    def question(self) -> Question | None:
        """The question that a model answers about each event, in the place of `run`, if any."""
        return None

    def next_state(self, context: TransformContext, told: Sequence[ChangePart]) -> dict[str, Any]:
        """Return the state to store, given the parts that have come through the whole chain."""
        return {}

    def problem(self, payload: Any, state: dict[str, Any]) -> str | None:
        """Say why the step could never work on a source that gives this payload, if so."""
        return None

    def shape(self, item: Any) -> Any:
        """Return what the step makes of one item that it keeps."""
        return item

    def keeps_removed(self, item: Any, context: TransformContext) -> bool:
        """Return whether an event is still about the removal of this item after the step."""
        return True

    @abstractmethod
    def run(self, event: Event, context: TransformContext) -> Iterable[Event]:
        """Return the events that replace this one. It runs on a thread, and must do no I/O."""


class ListTransform(Transform[P]):
    """Replaces the list at `path`, and leaves anything else there alone."""

    @abstractmethod
    def apply_to(self, items: list[Any]) -> list[Any]: ...

    def run(self, event: Event, context: TransformContext) -> Iterable[Event]:
        path = self.config.path
        items = dig(event, path)
        yield put(event, path, self.apply_to(items)) if isinstance(items, list) else event


class RecordTransform(Transform[P]):
    """Replaces the dict at `path`, or each dict of the list there."""

    @abstractmethod
    def apply_to(self, record: dict[str, Any]) -> dict[str, Any]: ...

    def shape(self, item: Any) -> Any:
        return self.apply_to(item) if isinstance(item, dict) else item

    def run(self, event: Event, context: TransformContext) -> Iterable[Event]:
        value = dig(event, self.config.path)
        if isinstance(value, list):
            context.check_size(len(value) * len(self.config_json))  # an upper bound on the growth
            value = [self.shape(item) for item in context.timed(value)]
        elif isinstance(value, dict):
            value = self.apply_to(value)
        yield event if value is None else put(event, self.config.path, value)


def identity(item: Any, key: str | None) -> Any:
    """Return the value at `key` that identifies an item, or the whole item if it has none."""
    value = dig(item, key)
    return item if value is None else value
