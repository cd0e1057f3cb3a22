"""Broadcasts events to the clients that are listening, without waiting for any of them."""

import asyncio
import json
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ujin.utils.values import plain

BACKLOG_BYTES = 8 * 1024 * 1024


class Listener:
    """One client's queue of events. It is cut off once it is over `BACKLOG_BYTES` behind."""

    def __init__(self) -> None:
        self._waiting: deque[str] = deque()
        self._size = 0
        self._ready = asyncio.Event()

    async def next(self) -> str | None:
        """Return the next event as JSON, or None once the listener has fallen too far behind."""
        await self._ready.wait()
        if self._size > BACKLOG_BYTES and not self._waiting:
            return None
        text = self._waiting.popleft()
        self._size -= len(text)
        if not self._waiting:
            self._ready.clear()
        return text

    def offer(self, text: str) -> None:
        if self._size > BACKLOG_BYTES:
            self._waiting.clear()  # `_size` stays over the limit, which makes `next` return None
        else:
            self._waiting.append(text)
            self._size += len(text)
        self._ready.set()


class Hub:
    """Copies each published event into the queue of every listener."""

    def __init__(self) -> None:
        self._listeners: set[Listener] = set()

    @contextmanager
    def listen(self) -> Iterator[Listener]:
        listener = Listener()
        self._listeners.add(listener)
        try:
            yield listener
        finally:
            self._listeners.discard(listener)

    def publish(self, event: dict[str, Any]) -> None:
        if self._listeners:
            text = json.dumps(plain(event))
            for listener in self._listeners:
                listener.offer(text)

    async def broadcast_event(self, event: dict[str, Any]) -> None:
        """Publish an event. This is the name that plugins use."""
        self.publish(event)
