"""Runs an HTTP service with uvicorn, on the event loop that the crawler already uses."""

import asyncio
import gc
import os
import socket
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager

import uvicorn
from starlette.applications import Starlette

from ujin.config.environment import Options
from ujin.errors import ConfigError
from ujin.web.gate import Gate, is_local

_GRACE_SECS = 2


class _Uvicorn(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # signals are handled by the code that runs the event loop


class Server:
    """Serves an app behind the `Gate`. It binds when built, so that a bad address fails early."""

    def __init__(self, app: Starlette, host: str, port: int, options: Options) -> None:
        check_exposure(host, options)
        config = uvicorn.Config(
            Gate(app, options),
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,  # `Gate` reads them, and only from trusted proxies
            server_header=False,
            ws_max_size=options.max_request_bytes,
            ws_per_message_deflate=False,
            timeout_graceful_shutdown=_GRACE_SECS,
        )
        self._server, self._socket = _Uvicorn(config), _listen(host, port)
        self._lifespans = app.state.lifespans
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self._socket.getsockname()[1]}"

    async def serve(self, stop: asyncio.Event) -> None:
        async def watch() -> None:
            await stop.wait()
            self._server.should_exit = True

        # Otherwise each full garbage collection would walk every import and stall all requests.
        gc.freeze()
        watching = asyncio.create_task(watch())
        try:
            async with AsyncExitStack() as stack:
                for lifespan in self._lifespans:
                    await stack.enter_async_context(lifespan())
                await self._server.serve([self._socket])
        finally:
            watching.cancel()
            self._socket.close()


def check_exposure(host: str, options: Options) -> None:
    if not (is_local(host) or options.api_key or options.insecure):
        raise ConfigError(f"listening on {host} needs UJIN_API_KEY, or else UJIN_INSECURE=1")


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError, TypeError) as error:
        number = getattr(error, "errno", None) or 0
        reason = os.strerror(number) if number > 0 else error
        raise ConfigError(f"cannot listen on {host}, port {port}: {reason}") from None
    # Connections inherit TCP_NODELAY. Without it, a kept-alive reply waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
