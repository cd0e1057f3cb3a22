"""Threads for slow work. The loop's default pool is left to DNS, which must not wait for it."""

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
    """For parsing and comparing, where more threads would only take more memory."""
    return await asyncio.get_running_loop().run_in_executor(_computing, work, *args)


async def transform(work: Callable[..., T], *args: object) -> T:
    """The same for transforms, where one job's slow config must not hold up the others' polls."""
    return await asyncio.get_running_loop().run_in_executor(_transforming, work, *args)


async def block(work: Callable[..., T], *args: object) -> T:
    """For what mostly waits: a user's function, a file, a pipe."""
    loop = asyncio.get_running_loop()
    return await loop.run_in_executor(_blocking, copy_context().run, lambda: work(*args))


def is_our_cancellation(error: BaseException) -> bool:
    """A user's code may raise `CancelledError` too, when it awaits a task of its own."""
    task = asyncio.current_task()
    return isinstance(error, asyncio.CancelledError) and bool(task and task.cancelling())


def spawn(tasks: set[asyncio.Task[T]], work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """A task that is in `tasks` for as long as it runs."""
    tasks.add(task := asyncio.create_task(work))
    task.add_done_callback(tasks.discard)
    return task
