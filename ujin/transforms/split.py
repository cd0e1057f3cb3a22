"""The `chunk` and `flatten` transforms, which split one event into several."""

from collections.abc import Iterable, Iterator
from typing import Any

from pydantic import PositiveInt

from ujin.config import Text
from ujin.transforms.base import Event, PathConfig, Transform, TransformContext
from ujin.utils.values import as_text, dig, put

_TOKEN_CHARS = 4


class ChunkConfig(PathConfig):
    size: PositiveInt = 100
    token_budget: PositiveInt | None = None


class Chunk(Transform[ChunkConfig]):
    """Splits a list or a text into events of `size` items, or of about `token_budget` tokens."""

    stored_name = "transform.chunk"
    Config = ChunkConfig

    def run(self, event: Event, context: TransformContext) -> Iterable[Event]:
        value = dig(event, self.config.path)
        if not value or not isinstance(value, list | str):
            yield event
            return
        starts = self._starts(value)
        for index, start in enumerate(starts):
            part = value[start : starts[index + 1] if index + 1 < len(starts) else None]
            numbers = {"chunk_index": index, "chunk_total": len(starts)}
            yield put(event, self.config.path, part) | numbers

    def _starts(self, value: list[Any] | str) -> range | list[int]:
        if not (tokens := self.config.token_budget):
            return range(0, len(value), self.config.size)
        if isinstance(value, str):
            return range(0, len(value), tokens * _TOKEN_CHARS)
        return list(_chunk_starts(value, tokens * _TOKEN_CHARS))


def _chunk_starts(items: list[Any], budget: int) -> Iterator[int]:
    """Yield the index at which each chunk begins, filling each up to `budget` characters."""
    left = -1
    for position, item in enumerate(items):
        if (size := len(as_text(item))) > left:
            left = budget
            yield position
        left -= size


class FlattenConfig(PathConfig):
    index: Text | None = None


class Flatten(Transform[FlattenConfig]):
    """Turns each item of a list into an event of its own."""

    stored_name = "transform.flatten"
    Config = FlattenConfig

    def keeps_removed(self, item: Any, context: TransformContext) -> bool:
        return False  # each event is about one item that is there

    def run(self, event: Event, context: TransformContext) -> Iterable[Event]:
        path, index = self.config.path, self.config.index
        if not isinstance(items := dig(event, path), list):
            yield event
            return
        for position, item in enumerate(items):
            yield put(event, path, item) | ({index: position} if index else {})
