"""What both engines do alike: start Chromium, keep its folder, and end it."""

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

from ujin.config.environment import Options
from ujin.handlers.browser.page import BrowserPage
from ujin.handlers.proxy import CheckingProxy
from ujin.utils.threads import block

_PREFIX = "ujin-browser-"
_ABANDONED_SECS = 3600
_PING_SECS = 5
# Chromium makes a Unix socket within its folder, and the path of one has at most 104 bytes.
_LONGEST_BASE = 32

_SWITCHED_OFF = (
    # These call Google, some of them through a page's own proxy.
    "AutofillServerCommunication,MediaRouter,NetworkTimeServiceQuerying,OptimizationHints,"
    "PasswordLeakDetection,Translate,"
    # These would fetch another URL than the one asked for, or refuse what the guard allows.
    "HttpsUpgrades,HttpsFirstBalancedModeAutoEnable,LocalNetworkAccessChecks,"
    # These cost a process or a delay for each window, and nobody sees one.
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
    f"--disable-features={_SWITCHED_OFF}",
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
    # Nothing may go round the proxy: not loopback, not a name lookup, and not UDP.
    "--proxy-bypass-list=<-loopback>",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--disable-quic",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
)


class Browser(ABC):
    def __init__(self, options: Options, *, headless: bool) -> None:
        self.options, self._headless = options, headless
        #: Whatever is started goes here at once, so that `close` can end a start that failed.
        self.started = AsyncExitStack()

    @abstractmethod
    async def start(self) -> None: ...

    @property
    @abstractmethod
    def alive(self) -> bool: ...

    @abstractmethod
    async def ping(self) -> None: ...

    @abstractmethod
    def open(self, proxy: CheckingProxy) -> AbstractAsyncContextManager[BrowserPage]:
        """A blank page in a context of its own, which connects only through `proxy`."""

    async def answers(self) -> bool:
        try:
            await asyncio.wait_for(self.ping(), _PING_SECS)
        except Exception:  # whatever its engine makes of a browser that has gone
            return False
        return True

    async def proxy_address(self) -> str:
        """Where the browser can reach this machine, if that is not on loopback."""
        return ""

    async def close(self) -> None:
        """It takes a few seconds at most, whatever state the browser is in."""
        await self.started.aclose()

    def prepare(self) -> tuple[Path, list[str], dict[str, str]]:
        """A new folder, and the flags and the environment that keep Chromium within it."""
        folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=_base()))
        self.started.push_async_callback(block, _remove, folder)
        lock = os.open(folder, os.O_RDONLY)
        self.started.callback(os.close, lock)
        fcntl.flock(lock, fcntl.LOCK_SH)
        # Whatever Chromium would fetch for itself goes to a port that is ours, and is shut.
        nowhere = self.started.enter_context(socket.socket())
        nowhere.bind(("127.0.0.1", 0))
        flags = [
            *_FLAGS,
            f"--proxy-server=http://127.0.0.1:{nowhere.getsockname()[1]}",
            f"--user-data-dir={folder / 'profile'}",
        ]
        no_sandbox = self.options.chrome_no_sandbox
        if os.geteuid() == 0 if no_sandbox is None else no_sandbox:
            flags.append("--no-sandbox")
        if self._headless:
            flags.append("--headless")
        return folder, flags, os.environ | dict.fromkeys(["TMPDIR", "XDG_CONFIG_HOME"], str(folder))


async def briefly(work: Awaitable[object], seconds: float = 3) -> None:
    """For ending things: if it fails or hangs, something rougher comes next."""
    with suppress(Exception):
        await asyncio.wait_for(work, seconds)


def sweep_folders() -> int:
    """Remove those left by a process that was killed, whose lock went with it."""
    swept = 0
    for folder in Path(_base()).glob(f"{_PREFIX}*"):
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


def _base() -> str:
    usual = tempfile.gettempdir()
    return usual if len(usual) <= _LONGEST_BASE else "/tmp"


def _remove(folder: Path) -> None:
    for _ in range(20):  # a process that is on its way out may still write there
        shutil.rmtree(folder, ignore_errors=True)
        if not folder.exists():
            return
        time.sleep(0.05)
