"""Broadcasts events to whoever listens now, and waits for none of them."""

import asyncio
import json
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ujin.utils.values import plain

BACKLOG_BYTES = 8 * 1024 * 1024


class Listener:
    def __init__(self) -> None:
        self._waiting: deque[str] = deque()
        self._size = 0
        self._ready = asyncio.Event()

    async def next(self) -> str | None:
        """The next event as JSON, or None once the listener has fallen too far behind."""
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
            self._waiting.clear()  # and the size stays, which ends it
        else:
            self._waiting.append(text)
            self._size += len(text)
        self._ready.set()


class Hub:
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
        self.publish(event)
