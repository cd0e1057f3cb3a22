"""Runs users' JSONPath queries (RFC 9535), with limits on their time and their memory."""

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from pydantic import AfterValidator

from ujin.config import Text
from ujin.config.patterns import checked_pattern, compiled
from ujin.errors import PollError
from ujin.utils.values import SizeEstimator

if TYPE_CHECKING:
    from jsonpath import JSONPath

_MAX_CHARS = 1000
_MAX_SECS = 5
_MAX_BYTES = 500_000_000
_MAX_RESULT_BYTES = 64_000_000
# The library keeps an object of about this size for each node that it selects, and the node's path.
_NODE_BYTES = 250
_TOO_COSTLY = "the JSONPath visits too much of the reply; make it more specific"


class Matches(NamedTuple):
    values: list[Any]
    #: Whether the query has only names and indexes, and so can match one value at most.
    is_singular: bool


def checked_jsonpath(query: str) -> str:
    """Return `query`, or raise `ValueError` if it is not JSONPath."""
    _compile(query, _Budget())
    return query


JsonPath = Annotated[Text, AfterValidator(checked_jsonpath)]


def find(query: str, data: Any) -> Matches:
    """Return what a valid query matches. Raise `PollError` if that costs too much."""
    budget = _Budget()
    path = _compile(query, budget)
    if not isinstance(data, dict | list):  # the library would parse a string as JSON
        return Matches([data] if path.empty() else [], path.singular_query())
    try:
        found = [match.obj for match in path.finditer(_metered(data, budget, 0))]
    except (TimeoutError, RecursionError):
        raise PollError(_TOO_COSTLY) from None
    values = [value.data if isinstance(value, _Metered) else value for value in found]
    if SizeEstimator().size_of(values) > _MAX_RESULT_BYTES:
        raise PollError(f"the JSONPath matches over {_MAX_RESULT_BYTES} bytes")
    return Matches(values, path.singular_query())


class _Budget:
    """The time and the memory that one query has left."""

    def __init__(self) -> None:
        self._deadline, self._bytes = time.monotonic() + _MAX_SECS, _MAX_BYTES

    def spend(self, size: int) -> float:
        """Return the seconds that are left, or raise `TimeoutError` if either has run out."""
        self._bytes -= size
        if (seconds := self._deadline - time.monotonic()) <= 0 or self._bytes < 0:
            raise TimeoutError
        return seconds


class _Metered:
    """A view of an object or an array, which charges a budget for each member that is read."""

    def __init__(self, data: Any, budget: _Budget, path_size: int) -> None:
        self.data, self._budget, self._path_size = data, budget, path_size

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return [self[index] for index in range(*key.indices(len(self)))]
        path_size = self._path_size + len(str(key)) + 12
        self._budget.spend(_NODE_BYTES + path_size)
        return _metered(self.data[key], self._budget, path_size)

    def __len__(self) -> int:
        return len(self.data)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Metered) and self.data == other.data


class _Object(_Metered, Mapping[str, Any]):
    def __iter__(self) -> Iterator[str]:
        yield from self.data


class _Array(_Metered, Sequence[Any]):
    pass


def _metered(value: Any, budget: _Budget, path_size: int) -> Any:
    if not isinstance(value, dict | list):
        return value
    return (_Object if isinstance(value, dict) else _Array)(value, budget, path_size)


def _compile(query: str, budget: _Budget) -> "JSONPath":
    # The library is imported here, so that a process with no such query starts sooner.
    from jsonpath import JSONPath, JSONPathEnvironment, JSONPathError
    from jsonpath.function_extensions import ExpressionType, FilterFunction

    class TimedRegex(FilterFunction):
        arg_types = (ExpressionType.VALUE, ExpressionType.VALUE)
        return_type = ExpressionType.LOGICAL

        def __init__(self, method: str) -> None:
            self._method = method

        def __call__(self, value: object, pattern: object) -> bool:
            if not (isinstance(value, str) and isinstance(pattern, str)):
                return False
            try:
                run = getattr(compiled(checked_pattern(pattern)), self._method)
            except ValueError:
                return False  # as the RFC says of an invalid pattern
            return bool(run(value, timeout=budget.spend(0), concurrent=True))

    if len(query) > _MAX_CHARS:
        raise ValueError(f"a JSONPath may have at most {_MAX_CHARS} characters")
    environment = JSONPathEnvironment(strict=True)
    environment.function_extensions["match"] = TimedRegex("fullmatch")
    environment.function_extensions["search"] = TimedRegex("search")
    try:
        path = environment.compile(query)
    except (JSONPathError, RecursionError, ValueError, OverflowError) as error:
        reason = getattr(error, "message", error)
        raise ValueError(f"{query!r} is not valid JSONPath: {reason}") from None
    assert isinstance(path, JSONPath)  # only the library's own dialect joins several
    return path
