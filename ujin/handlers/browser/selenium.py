"""The Selenium engine. Selenium's calls block, so each one runs on a thread."""

import asyncio
import json
import re
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from itertools import count
from secrets import token_hex
from typing import Any

import aiohttp
from selenium import webdriver
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.common.proxy import Proxy, ProxyType
from selenium.webdriver.remote.client_config import ClientConfig
from selenium.webdriver.remote.webelement import WebElement

from ujin.handlers.browser.chromium import Browser, best_effort
from ujin.handlers.browser.devtools import Message
from ujin.handlers.browser.page import CRASHED, GONE, BrowserPage, PageError, as_xpath
from ujin.handlers.guard import control_port
from ujin.handlers.proxy import CheckingProxy
from ujin.handlers.render import RenderFailed, find_chromium
from ujin.runtime.programs import kill_group
from ujin.utils.threads import block

# A shell wrapper that kills the driver and Chromium when its stdin closes, even if we are killed.
_WATCHDOG = 'exec 3<&0; (read _ <&3; kill -KILL 0) >/dev/null 2>&1 & exec "$@" </dev/null'
_FIND = """const [xpath, css] = arguments;
const all = xpath && document.evaluate(xpath, document, null, 7);
const found = all ? Array.from({length: all.snapshotLength}, (_, n) => all.snapshotItem(n))
  : [...document.querySelectorAll(css)];"""


class _Session:
    """One DevTools session on a `_Connection`. Selenium's own DevTools client would block."""

    def __init__(self, connection: "_Connection", name: str | None) -> None:
        self._connection, self._name = connection, name
        self.listeners = defaultdict[str, list[Callable[[Message], None]]](list)

    async def send(self, method: str, params: Message | None = None) -> Any:
        session = {"sessionId": self._name} if self._name else {}
        return await self._connection.call({"method": method, "params": params or {}, **session})

    def on(self, event: str, f: Callable[[Message], None]) -> None:
        self.listeners[event].append(f)


class _Connection:
    def __init__(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        self._socket, self._ids = socket, count()
        self._calls: dict[int, asyncio.Future[Message]] = {}
        self.sessions: dict[str | None, _Session] = {None: _Session(self, None)}
        self.reading = asyncio.create_task(self._read())

    async def call(self, message: Message) -> Message:
        if self.reading.done():
            raise RenderFailed(GONE)
        number = next(self._ids)
        reply = self._calls[number] = asyncio.get_running_loop().create_future()
        try:
            await self._socket.send_json(message | {"id": number})
            answer = await reply
        finally:
            del self._calls[number]
        if "error" in answer:
            raise PageError(answer["error"]["message"])
        return dict(answer["result"])

    async def _read(self) -> None:
        try:
            async for frame in self._socket:
                if frame.type is aiohttp.WSMsgType.TEXT:
                    self._dispatch(json.loads(frame.data))
        finally:
            for number in self._calls:
                self._dispatch({"id": number, "error": {"message": GONE}})
            for name in self.sessions:
                self._dispatch({"method": "Inspector.detached", "sessionId": name})

    def _dispatch(self, message: Message) -> None:
        if (reply := self._calls.get(message.get("id", -1))) and not reply.done():
            reply.set_result(message)
        elif session := self.sessions.get(message.get("sessionId")):
            for listener in session.listeners.get(message.get("method", ""), ()):
                listener(message.get("params", {}))


class SeleniumBrowser(Browser):
    async def start(self) -> None:
        _, flags, environment = self.prepare()
        url = await self._start_driver(environment)
        options = webdriver.ChromeOptions()
        options.binary_location = find_chromium(self.options) or ""
        options.page_load_strategy, options.unhandled_prompt_behavior = "none", "ignore"
        for flag in flags:
            options.add_argument(flag)
        direct = ClientConfig(url, proxy=Proxy({"proxyType": ProxyType.DIRECT}), timeout=600)
        self._driver = await block(
            lambda: webdriver.Remote(url, options=options, client_config=direct)
        )
        self.started.push_async_callback(lambda: best_effort(block(self._driver.quit)))
        address = self._driver.capabilities["goog:chromeOptions"]["debuggerAddress"]
        self.started.enter_context(control_port(int(address.rpartition(":")[2])))
        client = await self.started.enter_async_context(aiohttp.ClientSession())
        async with client.get(f"http://{address}/json/version") as reply:
            endpoint = (await reply.json())["webSocketDebuggerUrl"]
        self._connection = _Connection(await client.ws_connect(endpoint, max_msg_size=0))
        self.started.callback(self._connection.reading.cancel)

    async def _start_driver(self, environment: dict[str, str]) -> str:
        # The driver can start any program, so it answers only under a path that nobody can guess.
        last_line, base = b"", token_hex(16)
        for _ in range(5):  # the port that chromedriver picks for IPv6 may be taken for IPv4
            self._process = process = await asyncio.create_subprocess_exec(
                *("sh", "-c", _WATCHDOG, "sh", self.options.chromedriver_bin, "--port=0"),
                f"--url-base={base}",
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.DEVNULL,
                env=environment,
                start_new_session=True,
            )
            self.started.push_async_callback(_stop, process)
            while process.stdout and (line := await process.stdout.readline()):
                if port := re.search(rb"successfully on port (\d+)", last_line := line):
                    self.started.enter_context(control_port(int(port[1])))
                    return f"http://127.0.0.1:{int(port[1])}/{base}"
        raise RenderFailed(
            f"chromedriver ended at once. {last_line.decode(errors='replace')}".strip()
        )

    @property
    def alive(self) -> bool:
        return not self._connection.reading.done() and self._process.returncode is None

    async def send(self, method: str, params: Message | None = None) -> Any:
        return await self._connection.sessions[None].send(method, params)

    @asynccontextmanager
    async def open(self, proxy: CheckingProxy) -> AsyncIterator[BrowserPage]:
        proxy_options = {"proxyServer": proxy.url, "proxyBypassList": "<-loopback>"}
        context, name = await self.send("Target.createBrowserContext", proxy_options), ""
        try:
            await self.send("Browser.setDownloadBehavior", context | {"behavior": "deny"})
            target = await self.send("Target.createTarget", context | {"url": "about:blank"})
            attached = await self.send("Target.attachToTarget", target | {"flatten": True})
            name = attached["sessionId"]
            session = self._connection.sessions[name] = _Session(self._connection, name)
            await block(self._driver.switch_to.window, target["targetId"])
            yield _SeleniumPage(self._driver, session, proxy)
        finally:
            self._connection.sessions.pop(name, None)
            await best_effort(self.send("Target.disposeBrowserContext", context))


class _SeleniumPage(BrowserPage):
    def __init__(self, driver: webdriver.Remote, session: _Session, proxy: CheckingProxy) -> None:
        super().__init__(session, proxy)
        self._driver = driver
        session.on("Inspector.targetCrashed", lambda _: self.report_crash(CRASHED))
        session.on("Inspector.detached", lambda _: self.report_crash(GONE))
        session.on("Page.javascriptDialogOpening", self._dismiss)

    def _dismiss(self, dialog: Message) -> None:
        """Close a dialog as Playwright does, since an open one would block the page forever."""
        answer = {"accept": dialog["type"] == "beforeunload"}
        self.traffic.run_in_background(
            best_effort(self._devtools.send("Page.handleJavaScriptDialog", answer))
        )

    async def _on_matches(self, selector: str, function: str) -> Any:
        script = f"{_FIND} return ({function})(found);"
        return await block(self._driver.execute_script, script, as_xpath(selector), selector)

    async def _element(self, selector: str, index: int) -> WebElement:
        element: WebElement = await self._on_matches(selector, f"found => found[{index}]")
        return element

    async def _click(self, selector: str, index: int) -> None:
        await block((await self._element(selector, index)).click)

    async def _fill(self, selector: str, index: int, value: str) -> None:
        # Insert the text: if typed, a line break would submit the form and a path upload a file.
        await block((await self._element(selector, index)).clear)
        await self._on_matches(selector, f"found => found[{index}].focus()")
        await self._devtools.send("Input.insertText", {"text": value})

    async def _press(self, selector: str, index: int, key: str) -> None:
        chord = re.split(r"(?<=.)\+(?=.)", key)  # such as Control+A
        await block((await self._element(selector, index)).send_keys, *map(_key, chord))


async def _stop(driver: asyncio.subprocess.Process) -> None:
    kill_group(driver.pid)
    await best_effort(driver.communicate(b""))


def _key(name: str) -> str:
    """Translate a browser's key name, such as `ArrowDown`, for Selenium."""
    with suppress(AttributeError):
        constant = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).upper()
        return name if len(name) == 1 else str(getattr(Keys, constant))
    raise PageError(f"unknown key {name!r}")
