"""The `select` and `filter` transforms, which keep only the items that pass a test."""

import logging
import operator
from abc import abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, Literal, Self

from pydantic import model_validator

from ujin.config import Json, Text, Texts
from ujin.config.patterns import checked_pattern, matches
from ujin.transforms.base import Event, P, PathConfig, Transform, TransformContext
from ujin.utils.values import as_text, dig, put

logger = logging.getLogger(__name__)

_TESTS: dict[str, Callable[[Any, Any], bool]] = {
    **{name: getattr(operator, name) for name in ("eq", "ne", "gt", "lt", "ge", "le", "contains")},
    "in": lambda actual, value: actual in value,
    "exists": lambda actual, _: actual is not None,
}


class _Choice(Transform[P]):
    """Drops the failing items of a list, even all. If a lone value fails, its event is dropped."""

    @abstractmethod
    def passes(self, item: Any, context: TransformContext) -> bool: ...

    def keeps_removed(self, item: Any, context: TransformContext) -> bool:
        return not isinstance(item, dict) or not self.config.path or self.passes(item, context)

    def run(self, event: Event, context: TransformContext) -> Iterable[Event]:
        path = self.config.path
        value = dig(event, path)
        if isinstance(value, list):
            context.check_size(len(value) * len(self.config_json))  # an upper bound on the growth
            kept = [self.shape(item) for item in context.timed(value) if self.passes(item, context)]
            yield put(event, path, kept)
        elif self.passes(value, context):
            yield put(event, path, self.shape(value)) if isinstance(value, dict) else event


class SelectConfig(PathConfig):
    where: dict[str, Json] | None = None
    fields: Texts = ()


class Select(_Choice[SelectConfig]):
    """Keeps the items whose fields equal `where`, reduced to `fields` if that is given."""

    stored_name = "transform.select"
    Config = SelectConfig

    def passes(self, item: Any, context: TransformContext) -> bool:
        wanted = (self.config.where or {}).items()
        return all(isinstance(item, dict) and item.get(key) == value for key, value in wanted)

    def shape(self, item: Any) -> Any:
        if self.config.fields and isinstance(item, dict):
            return {name: item.get(name) for name in self.config.fields}
        return item


class FilterConfig(PathConfig):
    key: Text
    op: Literal[
        "eq", "ne", "gt", "lt", "ge", "le", "in", "contains", "exists", "regex", "matches"
    ] = "exists"
    value: Json = None
    negate: bool = False
    exclude: bool = False

    @model_validator(mode="after")
    def _value_fits(self) -> Self:
        if self.value is None and self.op not in ("eq", "ne", "exists"):
            raise ValueError("missing required config key 'value'")
        if self.value is not None and "op" not in self.model_fields_set:
            logger.warning("a filter on %r has a value but no op, so it tests 'exists'", self.key)
        if self.op not in _TESTS:
            checked_pattern(as_text(self.value))
        return self


class Filter(_Choice[FilterConfig]):
    """Keeps the items whose value at `key` passes the test `op`."""

    stored_name = "transform.filter"
    Config = FilterConfig

    def run(self, event: Event, context: TransformContext) -> Iterable[Event]:
        if isinstance(dig(event, self.config.path), list | dict):
            return super().run(event, context)
        return [event]

    def passes(self, item: Any, context: TransformContext) -> bool:
        actual = dig(item, self.config.key) if isinstance(item, dict | list) else item
        return self._test(actual, context) != (self.config.negate or self.config.exclude)

    def _test(self, actual: Any, context: TransformContext) -> bool:
        if test := _TESTS.get(self.config.op):
            try:
                return test(actual, self.config.value)
            except TypeError:
                return False
        pattern, seconds = as_text(self.config.value), context.options.regex_timeout_secs
        return actual is not None and matches(pattern, as_text(actual), seconds)
