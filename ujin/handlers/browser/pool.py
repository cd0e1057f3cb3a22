"""A pool of running browsers, which are replaced when they fail or reach their limit of uses."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from typing import Any, Literal, Self, get_args

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from ujin.config import Duration
from ujin.config.environment import EnvSettings
from ujin.errors import ConfigError
from ujin.extract.dates import spelled
from ujin.handlers.browser.chromium import Browser, sweep_folders
from ujin.handlers.browser.recipe import first_line
from ujin.handlers.render import NoBrowserFree, RenderFailed
from ujin.utils.threads import block, spawn

logger = logging.getLogger(__name__)

Status = Literal["starting", "idle", "busy", "unhealthy"]

_SWEEP_SECS = 600


class PoolOptions(EnvSettings):
    enabled: bool = Field(True, alias="BROWSER_POOL_ENABLED")
    min_size: NonNegativeInt = Field(1, alias="BROWSER_POOL_MIN_SIZE")
    max_size: PositiveInt = Field(4, alias="BROWSER_POOL_MAX_SIZE")
    lease_timeout: Duration = Field(5.0, alias="BROWSER_POOL_LEASE_TIMEOUT")
    idle_ttl: Duration = Field(120.0, alias="BROWSER_POOL_IDLE_TTL")
    max_reuse: PositiveInt = Field(20, alias="BROWSER_POOL_MAX_REUSE")
    spawn_timeout: Duration = Field(30.0, alias="BROWSER_POOL_SPAWN_TIMEOUT")
    hang_timeout: Duration = Field(120.0, alias="BROWSER_POOL_HANG_TIMEOUT")
    supervisor_interval: Duration = Field(10.0, alias="BROWSER_POOL_SUPERVISOR_INTERVAL")
    allow_standalone_fallback: bool = Field(False, alias="BROWSER_POOL_ALLOW_STANDALONE_FALLBACK")

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        if self.min_size > self.max_size:
            raise ValueError("BROWSER_POOL_MIN_SIZE is over BROWSER_POOL_MAX_SIZE")
        return self


@dataclass(eq=False)
class Instance:
    """One slot in the pool. It keeps its id and counters when its browser is replaced."""

    id: str
    browser: Browser
    status: Status = "starting"
    created_at: float = field(default_factory=time.time)
    last_used_at: float = 0.0
    lease_started_at: float = 0.0
    last_heartbeat_at: float = 0.0
    uses: int = 0
    failures: int = 0
    restarts: int = 0
    last_error: str = ""

    def report(self) -> dict[str, Any]:
        fields = {name: value for name, value in vars(self).items() if name != "browser"}
        return {name: _timestamp(v) if name.endswith("_at") else v for name, v in fields.items()}


class Pool:
    """Leases each browser to one request at a time. None starts before `lease` or `scale`."""

    def __init__(self, make: Callable[[], Browser], options: PoolOptions) -> None:
        self._make, self.options, self._desired = make, options, options.min_size
        self._instances: list[Instance] = []
        self._waiting: deque[asyncio.Future[Instance]] = deque()
        self._one_offs = asyncio.Semaphore(options.max_size)
        self._events: deque[dict[str, Any]] = deque(maxlen=200)
        self._samples: deque[dict[str, Any]] = deque(maxlen=300)
        self._ids, self._event_ids = count(1), count(1)
        self._starts: set[asyncio.Task[None]] = set()
        self._stops: set[asyncio.Task[None]] = set()
        self._supervisor: asyncio.Task[None] | None = None
        self._supervised_at = 0.0
        #: After a failed start, only a request or a call of `scale` tries again.
        self._starts_fail = False

    @asynccontextmanager
    async def lease(self, timeout_secs: float) -> AsyncIterator[Browser]:
        """Lend a browser, which is replaced if the block raises `RenderFailed`."""
        self._supervisor = self._supervisor or asyncio.create_task(self._supervise())
        options, instance = self.options, None
        if options.enabled:
            fallback = options.allow_standalone_fallback
            instance = await self._acquire(
                min(timeout_secs, options.lease_timeout) if fallback else timeout_secs
            )
            if instance is None and not fallback:
                raise _none_free(timeout_secs)
        if instance is None:
            async with self._one_off(timeout_secs) as browser:
                yield browser
            return
        try:
            yield instance.browser
        except RenderFailed as error:
            self._fail(instance, str(error))
            raise
        finally:
            self._release(instance)

    def scale(self, size: int) -> None:
        if not self.options.enabled:
            raise ConfigError("the pool is off (BROWSER_POOL_ENABLED)")
        if not 0 <= size <= self.options.max_size:
            raise ConfigError(f"size should be from 0 to {self.options.max_size}")
        self._desired = size
        self._record_event("scaled", f"the desired size is {size}")
        self._supervisor = self._supervisor or asyncio.create_task(self._supervise())
        self._retire_extras(idle_since=time.time())
        self._fill(self._warm_size)

    def stats(self) -> dict[str, Any]:
        config = self.options.model_dump(exclude={"enabled", "supervisor_interval"})
        return {
            "config": config | {"desired_size": self._desired},
            "counts": self._counts(),
            "instances": [instance.report() for instance in self._instances],
            "events": list(self._events),
            "utilization": list(self._samples),
            "last_supervisor_run_at": _timestamp(self._supervised_at),
        }

    async def close(self) -> None:
        """Stop every browser. Call this only when none is leased."""
        running = [*self._starts, *filter(None, [self._supervisor])]
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)
        for instance in list(self._instances):
            self._retire(instance, "the pool is closing")
        await asyncio.gather(*self._stops, return_exceptions=True)

    @property
    def _warm_size(self) -> int:
        return max(self._desired, self.options.min_size) if self.options.enabled else 0

    def _with_status(self, status: Status) -> list[Instance]:
        return [instance for instance in self._instances if instance.status == status]

    def _counts(self) -> dict[str, int]:
        return {status: len(self._with_status(status)) for status in get_args(Status)}

    async def _acquire(self, timeout_secs: float) -> Instance | None:
        waiter: asyncio.Future[Instance] = asyncio.get_running_loop().create_future()
        self._waiting.append(waiter)
        try:
            self._assign_browsers()
            await asyncio.wait([waiter], timeout=timeout_secs)
            # Keep waiting if a browser is starting for this request, as that has its own timeout.
            while not waiter.done() and self._waiting.index(waiter) < len(
                self._with_status("starting")
            ):
                await asyncio.wait([waiter], timeout=0.1)
        except asyncio.CancelledError:
            if waiter.done() and not waiter.exception():
                self._release(waiter.result())
            raise
        finally:
            with suppress(ValueError):
                self._waiting.remove(waiter)
        return waiter.result() if waiter.done() else None

    def _assign_browsers(self) -> None:
        # Lend the most recently used browser first, so that spare ones stay idle and retire.
        for instance in sorted(self._with_status("idle"), key=lambda one: -one.last_used_at):
            if not instance.browser.alive:
                self._fail(instance, "the browser has gone")
                self._replace(instance)
            elif self._waiting:
                instance.status, instance.lease_started_at = "busy", time.time()
                instance.uses += 1
                self._waiting.popleft().set_result(instance)
        unserved = len(self._waiting) - len(self._with_status("starting"))
        self._fill(min(len(self._instances) + unserved, self.options.max_size))

    def _release(self, instance: Instance) -> None:
        instance.lease_started_at = 0.0
        instance.last_used_at = instance.last_heartbeat_at = time.time()
        if instance.status == "unhealthy":
            self._replace(instance)
        elif instance.uses >= self.options.max_reuse:
            self._record_event("recycled", f"after {instance.uses} uses", instance)
            self._replace(instance)
        else:
            instance.status = "idle"
        self._assign_browsers()

    def _fill(self, size: int) -> None:
        for _ in range(size - len(self._instances)):
            self._instances.append(instance := Instance(f"browser-{next(self._ids)}", self._make()))
            spawn(self._starts, self._start(instance))

    def _replace(self, instance: Instance) -> None:
        spawn(self._stops, instance.browser.close())
        instance.browser, instance.status, instance.uses = self._make(), "starting", 0
        instance.restarts += 1
        spawn(self._starts, self._start(instance))

    def _retire(self, instance: Instance, reason: str) -> None:
        self._instances.remove(instance)
        self._record_event("retired", reason, instance)
        spawn(self._stops, instance.browser.close())

    def _retire_extras(self, idle_since: float) -> None:
        for instance in sorted(self._with_status("idle"), key=lambda one: one.last_used_at):
            is_stale = max(instance.last_used_at, instance.created_at) <= idle_since
            if is_stale and len(self._instances) > self._warm_size:
                self._retire(instance, "it is idle, and one too many")

    async def _start(self, instance: Instance) -> None:
        try:
            await self._launch(instance.browser)
        except RenderFailed as error:
            self._fail(instance, str(error))
            self._retire(instance, "it did not start")
            self._starts_fail = True
            if self._waiting and not self._with_status("busy"):  # no other browser will come free
                while len(self._waiting) > len(self._with_status("starting")):
                    self._waiting.pop().set_exception(error)
            return
        instance.status, instance.last_heartbeat_at = "idle", time.time()
        self._starts_fail = False
        self._record_event("started", "it is ready", instance)
        self._assign_browsers()

    async def _launch(self, browser: Browser) -> None:
        seconds = self.options.spawn_timeout
        try:
            async with asyncio.timeout(seconds):
                await browser.start()
        except TimeoutError:
            reason = f"it took over {seconds:g} s (BROWSER_POOL_SPAWN_TIMEOUT)"
            raise RenderFailed(f"the browser did not start: {reason}") from None
        except Exception as error:  # each engine has its own errors
            logger.debug("the browser did not start", exc_info=True)
            raise RenderFailed(f"the browser did not start: {_start_failure(error)}") from None

    @asynccontextmanager
    async def _one_off(self, timeout_secs: float) -> AsyncIterator[Browser]:
        try:
            await asyncio.wait_for(self._one_offs.acquire(), timeout_secs)
        except TimeoutError:
            raise _none_free(timeout_secs) from None
        browser = self._make()
        try:
            await self._launch(browser)
            yield browser
        finally:
            self._one_offs.release()
            await asyncio.shield(spawn(self._stops, browser.close()))

    async def _supervise(self) -> None:
        swept_at = 0.0
        while True:
            if time.time() - swept_at >= _SWEEP_SECS:
                swept_at = time.time()
                if swept := await block(sweep_folders):
                    self._record_event("swept", f"{swept} abandoned profile(s)")
            await asyncio.gather(*map(self._check, self._with_status("idle")))
            self._supervised_at = now = time.time()
            self._retire_extras(idle_since=now - self.options.idle_ttl)
            self._fill(0 if self._starts_fail else self._warm_size)
            self._samples.append(
                {"at": _timestamp(now), "total": len(self._instances), **self._counts()}
            )
            await asyncio.sleep(self.options.supervisor_interval)

    async def _check(self, instance: Instance) -> None:
        """Ping an idle browser. A busy browser is covered by its request's deadline."""
        browser = instance.browser
        if await browser.is_responsive():
            instance.last_heartbeat_at = time.time()
        elif instance in self._with_status("idle") and instance.browser is browser:
            self._fail(instance, "the browser does not answer")
            self._replace(instance)

    def _fail(self, instance: Instance, reason: str) -> None:
        instance.status, instance.last_error = "unhealthy", reason
        instance.failures += 1
        self._record_event("failed", reason, instance, "warning")

    def _record_event(
        self, kind: str, message: str, instance: Instance | None = None, level: str = "info"
    ) -> None:
        name = instance.id if instance else ""
        logger.debug("%s %s: %s", name or "the pool", kind, message)
        event = {"id": next(self._event_ids), "kind": kind, "message": message, "instance_id": name}
        self._events.append(event | {"at": _timestamp(time.time()), "level": level})


def _none_free(seconds: float) -> NoBrowserFree:
    return NoBrowserFree(f"no browser came free in {seconds:g} s (BROWSER_POOL_MAX_SIZE)")


def _start_failure(error: Exception) -> str:
    """Explain a failed start. The two usual causes are buried in the log that an engine quotes."""
    if "No usable sandbox" in str(error) or "sandboxing failed" in str(error):
        return "it has no sandbox here (UJIN_CHROME_NO_SANDBOX=1 goes without)"
    if "X server" in str(error) or "XServer" in str(error):
        return "there is no display, so it has to be headless"
    return first_line(error)


def _timestamp(moment: float) -> str:
    return spelled(moment) if moment else ""
