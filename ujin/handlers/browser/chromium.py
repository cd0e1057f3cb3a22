"""The base class of the browser engines, and Chromium's flags and temporary folder."""

import asyncio
import fcntl
import os
import shutil
import socket
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from pathlib import Path
from typing import Any

from ujin.config.environment import Options
from ujin.handlers.browser.devtools import Message
from ujin.handlers.browser.page import BrowserPage
from ujin.handlers.proxy import CheckingProxy
from ujin.utils.threads import block

_PREFIX = "ujin-browser-"
_ABANDONED_SECS = 3600
_PING_SECS = 5
# Chromium makes a Unix socket within its folder, and the path of one has at most 104 bytes.
_MAX_TEMP_PATH = 32

_DISABLED_FEATURES = (
    # These call Google, some of them through a page's own proxy.
    "AutofillServerCommunication,MediaRouter,NetworkTimeServiceQuerying,OptimizationHints,"
    "PasswordLeakDetection,Translate,"
    # These would fetch another URL than the one asked for, or refuse what the guard allows.
    "HttpsUpgrades,HttpsFirstBalancedModeAutoEnable,LocalNetworkAccessChecks,"
    # These cost a process or a delay for each window, and only matter on a screen.
    "LensOverlay,PaintHolding,WebUIOmniboxAimPopup,WebUIOmniboxPopup,"
    "SpareRendererForSitePerProcess"
)
_FLAGS = (
    "--disable-back-forward-cache",
    "--disable-background-networking",
    "--disable-background-timer-throttling",
    "--disable-backgrounding-occluded-windows",
    "--disable-breakpad",
    "--disable-component-extensions-with-background-pages",
    "--disable-component-update",
    "--disable-default-apps",
    "--disable-dev-shm-usage",
    "--disable-extensions",
    f"--disable-features={_DISABLED_FEATURES}",
    "--disable-field-trial-config",
    "--disable-hang-monitor",
    "--disable-renderer-backgrounding",
    "--disable-sync",
    "--force-color-profile=srgb",
    "--hide-scrollbars",
    "--js-flags=--max-old-space-size=1024",
    "--mute-audio",
    "--no-default-browser-check",
    "--no-first-run",
    "--password-store=basic",
    "--use-mock-keychain",
    # Nothing may bypass the proxy: not loopback, not DNS and not UDP.
    "--proxy-bypass-list=<-loopback>",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--disable-quic",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
)


class Browser(ABC):
    """One Chromium process, driven by Playwright or Selenium in a subclass."""

    def __init__(self, options: Options, *, headless: bool) -> None:
        self.options, self._headless = options, headless
        #: Each resource is registered here as it starts, so `close` can undo a failed start.
        self.started = AsyncExitStack()

    @abstractmethod
    async def start(self) -> None: ...

    @property
    @abstractmethod
    def alive(self) -> bool: ...

    @abstractmethod
    async def send(self, method: str, params: Message | None = None) -> Any:
        """Send a DevTools command to the browser itself, and not to one of its pages."""

    @abstractmethod
    def open(self, proxy: CheckingProxy) -> AbstractAsyncContextManager[BrowserPage]:
        """Open a blank page in a fresh browser context that connects only through `proxy`."""

    async def is_responsive(self) -> bool:
        try:
            await asyncio.wait_for(self.send("Browser.getVersion"), _PING_SECS)
        except Exception:  # each engine has its own errors for a dead browser
            return False
        return True

    async def proxy_address(self) -> str:
        """Return the address at which a remote browser reaches this machine, or "" if local."""
        return ""

    async def close(self) -> None:
        """Stop the browser within a few seconds, whatever state it is in."""
        await self.started.aclose()

    def prepare(self) -> tuple[Path, list[str], dict[str, str]]:
        """Create a temporary folder. Return it, and the flags and environment that use it."""
        folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=_temp_dir()))
        self.started.push_async_callback(block, _remove, folder)
        lock = os.open(folder, os.O_RDONLY)
        self.started.callback(os.close, lock)
        fcntl.flock(lock, fcntl.LOCK_SH)
        # Send Chromium's own background requests to a port that we hold but never listen on.
        closed_port = self.started.enter_context(socket.socket())
        closed_port.bind(("127.0.0.1", 0))
        flags = [
            *_FLAGS,
            f"--proxy-server=http://127.0.0.1:{closed_port.getsockname()[1]}",
            f"--user-data-dir={folder / 'profile'}",
        ]
        no_sandbox = self.options.chrome_no_sandbox
        if os.geteuid() == 0 if no_sandbox is None else no_sandbox:
            flags.append("--no-sandbox")
        if self._headless:
            flags.append("--headless")
        return folder, flags, os.environ | dict.fromkeys(["TMPDIR", "XDG_CONFIG_HOME"], str(folder))


async def best_effort(work: Awaitable[object], seconds: float = 3) -> None:
    """Await a shutdown step, ignoring errors and hangs, since a harsher step follows."""
    with suppress(Exception):
        await asyncio.wait_for(work, seconds)


def sweep_folders() -> int:
    """Remove and count the folders of killed processes, which are old and no longer locked."""
    swept = 0
    for folder in Path(_temp_dir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):
            lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if time.time() - os.fstat(lock).st_mtime > _ABANDONED_SECS:
                    shutil.rmtree(folder)
                    swept += 1
            finally:
                os.close(lock)
    return swept


def _temp_dir() -> str:
    usual = tempfile.gettempdir()
    return usual if len(usual) <= _MAX_TEMP_PATH else "/tmp"


def _remove(folder: Path) -> None:
    for _ in range(20):  # an exiting process may still write to the folder
        shutil.rmtree(folder, ignore_errors=True)
        if not folder.exists():
            return
        time.sleep(0.05)
