"""One service, its sites and one Chromium, for all the tests of a module to share."""

import os
import socket
import ssl
import threading
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from selectors import EVENT_READ, DefaultSelector

import trustme
from playwright.sync_api import Browser, expect, sync_playwright

from tests.support import Process, Service, Site, job, part
from ujin.config.environment import Options
from ujin.handlers.browser.chromium import _DISABLED_FEATURES, _FLAGS
from ujin.handlers.render import find_chromium

KEY = "the-key"
#: Without a GPU to emulate, and a new frame for each page, Chromium takes far less time.
_THRIFTY = (
    "--disable-gpu",
    "--disable-software-rasterizer",
    f"--disable-features={_DISABLED_FEATURES},RenderDocument,SpareRendererForSitePerProcess",
)


class KeyedService(Service):
    def ask(self, method, path, body=None, headers=None):
        return super().ask(method, path, body, {"X-API-Key": KEY, **(headers or {})})


@dataclass
class Dashboard:
    service: KeyedService
    browser: Browser
    folder: Path
    site: Site
    #: A certificate for 127.0.0.1, which the service trusts.
    tls: ssl.SSLContext

    @contextmanager
    def tab(self, **options):
        """A tab in which no script may fail. It is signed in, unless it has another `base_url`."""
        with self.browser.new_context(**{"base_url": self.service.url} | options) as context:
            if "base_url" not in options:
                context.request.get("/ui/sign-in")
                form = {"csrf": context.cookies()[0]["value"], "key": KEY}
                context.request.post("/ui/sign-in", form=form)
            page, faults = context.new_page(), []
            page.on("pageerror", lambda error: faults.append(error))
            page.on("dialog", lambda dialog: faults.append(dialog.message))
            yield page
        assert not faults

    def watch(self, name, /, *sinks, kind="site", **keys):
        """Add a watch of `/NAME`, which is polled only when a test says so."""
        source = part(kind, url=self.site(f"/{name}"))
        spec = job(source, *sinks, quiet_first=True, name=name) | keys
        self.service.post(f"/jobs?id={name}", spec)

    def show(self, name, *versions):
        """Serve each version at `/NAME` in turn, and have the job of that name poll it."""
        for version in versions:
            self.site[f"/{name}"] = version
            self.service.post(f"/jobs/{name}/run")


@contextmanager
def dashboard(folder, site, *args, **variables):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(folder / "ca.pem")
    env = {k: v for k, v in os.environ.items() if not k.startswith("UJIN_")}
    env = {k: v for k, v in env.items() if not k.upper().endswith("PROXY")}
    env |= {"UJIN_API_KEY": KEY, "UJIN_ALLOW_LOOPBACK_TARGETS": "1", "OBSCURA_BIN": "no-obscura"}
    env |= {"SSL_CERT_FILE": str(folder / "ca.pem"), **variables}
    command = "ujin", "jobs-serve", *args, "--port=0"
    with ExitStack() as stack:
        process = stack.enter_context(Process(command, folder / "log", cwd=folder, env=env))
        browser = stack.enter_context(sync_playwright()).chromium.launch(
            executable_path=find_chromium(Options.load()),
            args=[*(flag for flag in _FLAGS if "proxy-bypass" not in flag), *_THRIFTY],
        )
        stack.callback(browser.close)
        expect.set_options(timeout=30_000)
        yield Dashboard(service := KeyedService(process), browser, folder, site, tls)
        service.stop()


@contextmanager
def tls_proxy(port, tls):
    """Yield the address of a proxy that ends TLS, and passes the bytes on to a loopback port."""

    def relay(client):
        with (
            suppress(OSError),
            tls.wrap_socket(client, server_side=True) as outer,
            socket.create_connection(("127.0.0.1", port)) as inner,
            DefaultSelector() as selector,
        ):
            for end in (outer, inner):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            selector.register(outer, EVENT_READ, inner)
            selector.register(inner, EVENT_READ, outer)
            while data := (ready := selector.select()[0][0]).fileobj.recv(1 << 16):
                ready.data.sendall(data)

    def accept():
        with suppress(OSError):
            while True:
                threading.Thread(target=relay, args=[listener.accept()[0]], daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield f"https://127.0.0.1:{listener.getsockname()[1]}"
        listener.shutdown(socket.SHUT_RDWR)
