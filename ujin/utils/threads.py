"""Thread pools for slow work. The loop's default pool is left free for DNS lookups."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any, TypeVar

T = TypeVar("T")

_computing = ThreadPoolExecutor(4, "ujin-compute")
_transforming = ThreadPoolExecutor(2, "ujin-transform")
_blocking = ThreadPoolExecutor(64, "ujin-block")


async def compute(work: Callable[..., T], *args: object) -> T:
    """Run parsing or comparing on a small pool, since more threads would only use more memory."""
    return await asyncio.get_running_loop().run_in_executor(_computing, work, *args)


async def transform(work: Callable[..., T], *args: object) -> T:
    """Run a transform on a pool of its own, so that a slow one cannot hold up other jobs' polls."""
    return await asyncio.get_running_loop().run_in_executor(_transforming, work, *args)


async def block(work: Callable[..., T], *args: object) -> T:
    """Run blocking work, such as a user's function or a write to a file, on a large pool."""
    loop = asyncio.get_running_loop()
    return await loop.run_in_executor(_blocking, copy_context().run, lambda: work(*args))


def is_our_cancellation(error: BaseException) -> bool:
    """Return whether this task is being cancelled, not just a task that user code awaited."""
    task = asyncio.current_task()
    return isinstance(error, asyncio.CancelledError) and bool(task and task.cancelling())


def spawn(tasks: set[asyncio.Task[T]], work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """Start a task, and keep it in `tasks` for as long as it runs."""
    tasks.add(task := asyncio.create_task(work))
    task.add_done_callback(tasks.discard)
    return task
