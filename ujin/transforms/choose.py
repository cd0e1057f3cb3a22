"""`select` and `filter`: which items go on."""

import logging
import operator
from abc import abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, Literal, Self, TypeVar

from pydantic import model_validator

from ujin.config import Json, Text, Texts
from ujin.config.patterns import checked_pattern, compiled, limited
from ujin.transforms.base import Event, PathConfig, Transform, TransformContext
from ujin.utils.values import as_text, dig, put

logger = logging.getLogger(__name__)

P = TypeVar("P", bound=PathConfig)

_TESTS: dict[str, Callable[[Any, Any], bool]] = {
    **{name: getattr(operator, name) for name in ("eq", "ne", "gt", "lt", "ge", "le", "contains")},
    "in": lambda found, value: found in value,
    "exists": lambda found, _: found is not None,
}


class _Choice(Transform[P]):
    """A list loses the items that fail, and goes on even if empty. A lone value that fails ends
    its event."""

    @abstractmethod
    def passes(self, item: Any, scope: TransformContext) -> bool: ...

    def shape(self, item: Any) -> Any:
        return item

    def run(self, event: Event, scope: TransformContext) -> Iterable[Event]:
        path = self.config.path
        value = dig(event, path)
        if isinstance(value, list):
            scope.check_size(len(value) * len(self.config_json))  # the most that it can add
            yield put(
                event,
                path,
                [self.shape(item) for item in scope.paced(value) if self.passes(item, scope)],
            )
        elif self.passes(value, scope):
            yield put(event, path, self.shape(value)) if isinstance(value, dict) else event


class SelectConfig(PathConfig):
    where: dict[str, Json] | None = None
    fields: Texts = ()


class Select(_Choice[SelectConfig]):
    stored_name = "transform.select"
    Config = SelectConfig

    def passes(self, item: Any, scope: TransformContext) -> bool:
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
    stored_name = "transform.filter"
    Config = FilterConfig

    def run(self, event: Event, scope: TransformContext) -> Iterable[Event]:
        if isinstance(dig(event, self.config.path), list | dict):
            return super().run(event, scope)
        return [event]

    def passes(self, item: Any, scope: TransformContext) -> bool:
        found = dig(item, self.config.key) if isinstance(item, dict | list) else item
        return self._test(found, scope) != (self.config.negate or self.config.exclude)

    def _test(self, found: Any, scope: TransformContext) -> bool:
        if test := _TESTS.get(self.config.op):
            try:
                return test(found, self.config.value)
            except TypeError:
                return False
        pattern, seconds = as_text(self.config.value), scope.options.regex_timeout_secs
        with limited(pattern, seconds):
            return found is not None and bool(
                compiled(pattern).search(as_text(found), timeout=seconds, concurrent=True)
            )
