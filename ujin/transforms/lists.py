"""The `unique`, `sort`, `limit` and `aggregate` transforms, which work on a whole list."""

from collections.abc import Callable, Iterable
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, NonNegativeInt, create_model

from ujin.config import Config, Text, listed
from ujin.errors import Broken
from ujin.transforms.base import (
    Event,
    ListTransform,
    PathConfig,
    Transform,
    TransformContext,
    identity,
)
from ujin.utils.values import dig, plain, put, to_json


class UniqueConfig(PathConfig):
    key: Text | None = None


class Unique(ListTransform[UniqueConfig]):
    stored_name = "transform.unique"
    Config = UniqueConfig

    def apply_to(self, items: list[Any]) -> list[Any]:
        firsts: dict[str, Any] = {}
        for item in items:
            firsts.setdefault(to_json(identity(item, self.config.key)), item)
        return list(firsts.values())


class SortConfig(PathConfig):
    key: Text | None = None
    reverse: bool = False


class Sort(ListTransform[SortConfig]):
    stored_name = "transform.sort"
    Config = SortConfig

    def apply_to(self, items: list[Any]) -> list[Any]:
        key = self.config.key
        return sorted(items, key=lambda item: _rank(dig(item, key)), reverse=self.config.reverse)


def _rank(value: Any) -> tuple[int, Any]:
    """Return a sort key for any value: numbers first, then text, other values, and null."""
    if isinstance(value, int | float):
        return 0, value
    return (1, value) if isinstance(value, str) else (2 + (value is None), to_json(value))


class _Count(PathConfig):
    count: NonNegativeInt


# A class body cannot have a field called `from`.
_FROM: dict[str, Any] = {"from": (Literal["head", "tail"], "head")}


class Limit(ListTransform[_Count]):
    stored_name = "transform.limit"
    Config = create_model("LimitConfig", __base__=_Count, **_FROM)

    def apply_to(self, items: list[Any]) -> list[Any]:
        count = self.config.count
        start = max(0, len(items) - count) if getattr(self.config, "from") == "tail" else 0
        return items[start : start + count]


def _sum(values: list[Any]) -> Any:
    if not all(isinstance(value, int | float) for value in values):
        raise Broken("sum met a value that is not a number")
    return plain(sum(values))


_OPS: dict[str, Callable[[list[Any]], Any]] = {
    "sum": _sum,
    "min": lambda values: min(values, key=_rank, default=None),
    "max": lambda values: max(values, key=_rank, default=None),
    "collect": list,
}


class _Column(Config):
    field: Text
    op: Literal["sum", "min", "max", "collect"]


class AggregateConfig(PathConfig):
    by: Text
    fields: Annotated[tuple[_Column, ...], BeforeValidator(listed)] = ()
    out: Text | None = None


class Aggregate(Transform[AggregateConfig]):
    """Groups items by a field, into one row per group with its count and summary columns."""

    stored_name = "transform.aggregate"
    Config = AggregateConfig

    def run(self, event: Event, context: TransformContext) -> Iterable[Event]:
        config = self.config
        if not isinstance(items := dig(event, config.path), list):
            return [event]
        groups: dict[str, list[Any]] = {}
        for item in items:
            groups.setdefault(to_json(dig(item, config.by)), []).append(item)
        context.check_size(len(items) * len(config.fields) * 8)
        return [put(event, config.out or config.path, list(map(self._row, groups.values())))]

    def _row(self, group: list[Any]) -> dict[str, Any]:
        by = self.config.by
        row = {by.rpartition(".")[2]: dig(group[0], by), "count": len(group)}
        for column in self.config.fields:
            values = [value for item in group if (value := dig(item, column.field)) is not None]
            row[f"{column.field.rpartition('.')[2]}_{column.op}"] = _OPS[column.op](values)
        return row
