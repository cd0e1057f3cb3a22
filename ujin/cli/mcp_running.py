"""Runs the MCP server on its transport, with the engine beside it unless a service has that."""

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
    """With no `address` to listen on, over stdio."""
    if base_url:
        routes = Routes.of_service(address_of(base_url).geturl(), options.api_key)
        lifespan: _Lifespan = lambda _: nullcontext()  # noqa: E731
    else:
        routes, lifespan = _own_service(options, db or options.jobs_db)
    mcp = make_server(Tools(routes, options.admin_token), options, lifespan)
    if address is None:
        # Its reader of stdin cannot be cancelled. All that is stored survives a kill.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        asyncio.run(mcp.run_stdio_async())
        return
    # Our gate checks Host and Origin, as for every service.
    unchecked = TransportSecuritySettings(enable_dns_rebinding_protection=False)
    app, stop = (
        mcp.streamable_http_app(stateless_http=True, transport_security=unchecked),
        asyncio.Event(),
    )
    app.state.duties = [mcp.session_manager.run]
    server = Server(app, *address, options)
    err.print(f"ujin: serving on {server.url}/mcp; Ctrl-C stops", style="dim")
    running.run(lambda: server.serve(stop), graceful=stop.set)


def _own_service(options: Options, db: Path) -> tuple[Routes, _Lifespan]:
    # A client starts us in whatever folder it is in, and the ./workflows there may be anybody's.
    workflows = options.workflows_dir if "workflows_dir" in options.model_fields_set else None
    files = JobFiles(options, workflows=workflows, plan=options.ingest_plan)
    catalog = services.catalog(files, db)
    app = jobs_app(catalog, files)
    app.state.is_reachable = False

    @asynccontextmanager
    async def lifespan(_: Any) -> AsyncIterator[None]:
        async with services.polling(catalog), AsyncExitStack() as stack:
            for duty in app.state.duties:
                await stack.enter_async_context(duty())
            yield

    # Who may call is settled before a tool runs. The admin token and the size of a body are left.
    inner = options.model_copy(update={"api_key": "", "allowed_ips": ()})
    return Routes.of_app(Gate(app, inner)), lifespan
