"""Runs the MCP server, with an engine in the same process unless `--base-url` names a service."""

import asyncio
import signal
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, nullcontext
from pathlib import Path
from typing import Any

from mcp.server.transport_security import TransportSecuritySettings

from ujin.cli import running, services
from ujin.cli.output import err
from ujin.client import address_of
from ujin.config.environment import Options
from ujin.jobs.files import JobFiles
from ujin.mcp.client import Routes
from ujin.mcp.server import make_server
from ujin.mcp.tools import Tools
from ujin.web.gate import Gate
from ujin.web.jobs import jobs_app
from ujin.web.server import Server

_Lifespan = Callable[[Any], AbstractAsyncContextManager[None]]


def serve(
    options: Options, base_url: str | None, db: Path | None, address: tuple[str, int] | None
) -> None:
    """Serve over HTTP at `address`, or over stdio if that is None."""
    if base_url:
        routes = Routes.of_service(address_of(base_url).geturl(), options.api_key)
        lifespan: _Lifespan = lambda _: nullcontext()  # noqa: E731
    else:
        routes, lifespan = _own_service(options, db or options.jobs_db)
    mcp = make_server(Tools(routes, options.admin_token), options, lifespan)
    if address is None:
        # The stdin reader cannot be cancelled, so let Ctrl-C kill the process. No data is lost.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        asyncio.run(mcp.run_stdio_async())
        return
    # `Gate` checks Host and Origin, as it does for every service.
    unchecked = TransportSecuritySettings(enable_dns_rebinding_protection=False)
    app = mcp.streamable_http_app(stateless_http=True, transport_security=unchecked)
    app.state.lifespans = [mcp.session_manager.run]
    server, stop = Server(app, *address, options), asyncio.Event()
    err.print(f"ujin: serving on {server.url}/mcp; Ctrl-C stops", style="dim")
    running.run(lambda: server.serve(stop), graceful=stop.set)


def _own_service(options: Options, db: Path) -> tuple[Routes, _Lifespan]:
    # An MCP client starts ujin in any folder, so a ./workflows there is not to be trusted.
    workflows = options.workflows_dir if "workflows_dir" in options.model_fields_set else None
    files = JobFiles(options, workflows=workflows, plan=options.ingest_plan)
    catalog = services.catalog(files, db)
    app = jobs_app(catalog, files)
    app.state.is_reachable = False

    @asynccontextmanager
    async def lifespan(_: Any) -> AsyncIterator[None]:
        async with services.polling(catalog), AsyncExitStack() as stack:
            for enter in app.state.lifespans:
                await stack.enter_async_context(enter())
            yield

    # Callers are authenticated before a tool runs, so check only the admin token and body size.
    inner = options.model_copy(update={"api_key": "", "allowed_ips": ()})
    return Routes.of_app(Gate(app, inner)), lifespan
