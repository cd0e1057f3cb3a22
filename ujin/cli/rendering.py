"""The commands that render: in this process, or by asking a running service."""

import json
import sys
from functools import partial
from typing import Annotated, Any

import typer

# An option whose value of 0 stands for the service's default, which its help text names.
_number = partial(typer.Option, show_default=False)

Url = Annotated[str | None, typer.Argument(metavar="URL", help="The page.")]
UrlFlag = Annotated[str | None, typer.Option("--url", hidden=True)]
Width = Annotated[int, _number("--viewport-width", "--width", metavar="PX", help="[default: 1440]")]
Height = Annotated[
    int, _number("--viewport-height", "--height", metavar="PX", help="[default: 756]")
]
Agent = Annotated[str, typer.Option(metavar="TEXT", help="In place of the browser's own.")]
Wait = Annotated[
    int, _number(metavar="MS", help="The longest wait for it to settle. [default: 2000]")
]
Timeout = Annotated[int, _number(metavar="MS", help="[default: 30000]")]
Pretty = Annotated[bool, typer.Option("--pretty", help="Indent the JSON.")]
BaseUrl = Annotated[
    str | None,
    typer.Option(metavar="URL", help="Ask this service, with UJIN_API_KEY if it is set."),
]
AdminToken = Annotated[
    str | None, typer.Option(metavar="TOKEN", envvar="UJIN_ADMIN_TOKEN", help="For the service.")
]
HttpTimeout = Annotated[int, typer.Option(metavar="MS", min=1, help="For the service to answer.")]

_ROUTES = {"stats": ("GET", "/stats"), "scale": ("POST", "/pool/scale")}


def html(
    url: Url = None,
    url_flag: UrlFlag = None,
    width: Width = 0,
    height: Height = 0,
    user_agent: Agent = "",
    wait_ms: Wait = 0,
    timeout_ms: Timeout = 0,
    pretty: Pretty = False,
    base_url: BaseUrl = None,
    admin_token: AdminToken = None,
    http_timeout_ms: HttpTimeout = 120_000,
) -> None:
    """Print a page's HTML once its scripts have run, within JSON.

    \b
    Examples:
      ujin html https://example.com | jq -r .html
    """
    body = _request_body(url or url_flag, width, height, user_agent, wait_ms, timeout_ms)
    _run("html", body, pretty, base_url, admin_token, http_timeout_ms)


def markdown(
    url: Url = None,
    url_flag: UrlFlag = None,
    prime_lazy_content: Annotated[
        bool, typer.Option("--prime-lazy-content", help="Scroll through the page first.")
    ] = False,
    width: Width = 0,
    height: Height = 0,
    user_agent: Agent = "",
    wait_ms: Wait = 0,
    timeout_ms: Timeout = 0,
    pretty: Pretty = False,
    base_url: BaseUrl = None,
    admin_token: AdminToken = None,
    http_timeout_ms: HttpTimeout = 120_000,
) -> None:
    """Print a rendered page as Markdown, within JSON.

    \b
    Examples:
      ujin markdown https://example.com | jq -r .markdown
    """
    body = _request_body(url or url_flag, width, height, user_agent, wait_ms, timeout_ms)
    body["prime_lazy_content"] = prime_lazy_content
    _run("markdown", body, pretty, base_url, admin_token, http_timeout_ms)


def screenshot(
    url: Url = None,
    url_flag: UrlFlag = None,
    format: Annotated[
        str | None, typer.Option(metavar="NAME", help="jpeg, png or webp. [default: jpeg]")
    ] = None,
    quality: Annotated[int, _number(metavar="N", help="Not for png. [default: 100]")] = 0,
    device_scale_factor: Annotated[
        float, _number(metavar="N", help="From 1 to 3. [default: 1]")
    ] = 0,
    width: Width = 0,
    height: Height = 0,
    user_agent: Agent = "",
    wait_ms: Wait = 0,
    timeout_ms: Timeout = 0,
    pretty: Pretty = False,
    base_url: BaseUrl = None,
    admin_token: AdminToken = None,
    http_timeout_ms: HttpTimeout = 120_000,
) -> None:
    """Take a picture of a page, and print where it is kept.

    \b
    Examples:
      ujin screenshot https://example.com --format png --pretty
    """
    body = _request_body(url or url_flag, width, height, user_agent, wait_ms, timeout_ms)
    body |= {"format": format, "quality": quality, "device_scale_factor": device_scale_factor}
    _run("screenshot", body, pretty, base_url, admin_token, http_timeout_ms)


def stats(
    pretty: Pretty = False,
    base_url: BaseUrl = None,
    admin_token: AdminToken = None,
    http_timeout_ms: HttpTimeout = 120_000,
) -> None:
    """Print the state of a service's browser pool; with no service, only its settings.

    \b
    Examples:
      ujin stats --base-url http://127.0.0.1:8901 --pretty
    """
    _run("stats", None, pretty, base_url, admin_token, http_timeout_ms)


def scale(
    size: Annotated[
        int | None, typer.Argument(metavar="SIZE", help="Browsers to keep warm.")
    ] = None,
    size_flag: Annotated[int | None, typer.Option("--size", hidden=True)] = None,
    pretty: Pretty = False,
    base_url: BaseUrl = None,
    admin_token: AdminToken = None,
    http_timeout_ms: HttpTimeout = 120_000,
) -> None:
    """Set the size of a service's browser pool; with no service, only check it.

    \b
    Examples:
      ujin scale 3 --base-url http://127.0.0.1:8901
    """
    body = {"size": size_flag if size is None else size}
    _run("scale", body, pretty, base_url, admin_token, http_timeout_ms)


def _request_body(
    url: str | None, width: int, height: int, user_agent: str, wait_ms: int, timeout_ms: int
) -> dict[str, Any]:
    if not url:
        raise typer.BadParameter("the page is missing", param_hint="URL")
    view = {"viewport": {"width": width, "height": height}, "user_agent": user_agent}
    return {"url": url, **view, "wait_ms": wait_ms, "timeout_ms": timeout_ms}


def _run(
    name: str,
    body: dict[str, Any] | None,
    pretty: bool,
    base_url: str | None,
    admin_token: str | None,
    http_timeout_ms: int,
) -> None:
    if base_url:
        from ujin.client import call_service
        from ujin.config.environment import lookup

        tokens = {"X-API-Key": lookup("UJIN_API_KEY", None), "X-Admin-Token": admin_token}
        method, path = _ROUTES.get(name, ("POST", f"/{name}"))
        reply = call_service(base_url, method, path, body, tokens, http_timeout_ms / 1000)
    else:
        if name in _ROUTES:
            print("ujin: with no --base-url, this pool ends with the command", file=sys.stderr)
        reply = _run_locally(name, body)
    print(json.dumps(reply, indent=2 if pretty else None))


def _run_locally(name: str, body: dict[str, Any] | None) -> Any:
    from ujin.cli import running
    from ujin.scrape.rendering import RenderService
    from ujin.session.resources import Resources

    async def work(resources: Resources) -> Any:
        service = RenderService(resources)
        return service.stats() if body is None else await getattr(service, name)(body)

    return running.once(work)
