"""Chromium under Selenium. Its calls block, so each runs on a thread."""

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

from ujin.handlers.browser.chromium import Browser, briefly
from ujin.handlers.browser.devtools import Message
from ujin.handlers.browser.page import BrowserPage, PageError, as_xpath
from ujin.handlers.guard import control_port
from ujin.handlers.proxy import CheckingProxy
from ujin.handlers.render import RenderFailed, find_chromium
from ujin.runtime.programs import kill_group
from ujin.utils.threads import block

# When its input closes, as it does even if we are killed, it ends the driver and Chromium.
_MINDER = 'exec 3<&0; (read _ <&3; kill -KILL 0) >/dev/null 2>&1 & exec "$@" </dev/null'
_FIND = """const [xpath, css] = arguments;
const all = xpath && document.evaluate(xpath, document, null, 7);
const found = all ? Array.from({length: all.snapshotLength}, (_, n) => all.snapshotItem(n))
  : [...document.querySelectorAll(css)];"""
_GONE = "the browser has gone"


class _Session:
    """One DevTools session on a connection. Selenium's own tools for them block."""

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
            raise RenderFailed(_GONE)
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
                self._dispatch({"id": number, "error": {"message": _GONE}})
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
        self.started.push_async_callback(lambda: briefly(block(self._driver.quit)))
        address = self._driver.capabilities["goog:chromeOptions"]["debuggerAddress"]
        self.started.enter_context(control_port(int(address.rpartition(":")[2])))
        client = await self.started.enter_async_context(aiohttp.ClientSession())
        async with client.get(f"http://{address}/json/version") as reply:
            endpoint = (await reply.json())["webSocketDebuggerUrl"]
        self._connection = _Connection(await client.ws_connect(endpoint, max_msg_size=0))
        self.started.callback(self._connection.reading.cancel)
        self._send = self._connection.sessions[None].send

    async def _start_driver(self, environment: dict[str, str]) -> str:
        # The driver can start any program, so it answers only under a path that nobody can guess.
        said, base = b"", token_hex(16)
        for _ in range(5):  # the port that it picks for IPv6 may be taken for IPv4
            self._process = process = await asyncio.create_subprocess_exec(
                *("sh", "-c", _MINDER, "sh", self.options.chromedriver_bin, "--port=0"),
                f"--url-base={base}",
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.DEVNULL,
                env=environment,
                start_new_session=True,
            )
            self.started.push_async_callback(_stop, process)
            while process.stdout and (line := await process.stdout.readline()):
                if port := re.search(rb"successfully on port (\d+)", said := line):
                    self.started.enter_context(control_port(int(port[1])))
                    return f"http://127.0.0.1:{int(port[1])}/{base}"
        raise RenderFailed(f"chromedriver ended at once. {said.decode(errors='replace')}".strip())

    @property
    def alive(self) -> bool:
        return not self._connection.reading.done() and self._process.returncode is None

    async def ping(self) -> None:
        await self._send("Browser.getVersion")

    @asynccontextmanager
    async def open(self, proxy: CheckingProxy) -> AsyncIterator[BrowserPage]:
        route = {"proxyServer": proxy.url, "proxyBypassList": "<-loopback>"}
        context, name = await self._send("Target.createBrowserContext", route), ""
        try:
            await self._send("Browser.setDownloadBehavior", context | {"behavior": "deny"})
            target = await self._send("Target.createTarget", context | {"url": "about:blank"})
            attached = await self._send("Target.attachToTarget", target | {"flatten": True})
            name = attached["sessionId"]
            session = self._connection.sessions[name] = _Session(self._connection, name)
            await block(self._driver.switch_to.window, target["targetId"])
            yield _SeleniumPage(self._driver, session, proxy)
        finally:
            self._connection.sessions.pop(name, None)
            await briefly(self._send("Target.disposeBrowserContext", context))


class _SeleniumPage(BrowserPage):
    def __init__(self, driver: webdriver.Remote, session: _Session, proxy: CheckingProxy) -> None:
        super().__init__(session, proxy)
        self._driver = driver
        session.on("Inspector.targetCrashed", lambda _: self.lose(RenderFailed("the page crashed")))
        session.on("Inspector.detached", lambda _: self.lose(RenderFailed(_GONE)))
        session.on("Page.javascriptDialogOpening", self._dismiss)

    def _dismiss(self, dialog: Message) -> None:
        """As Playwright does. A dialog would stop the page for good."""
        answer = {"accept": dialog["type"] == "beforeunload"}
        self.traffic.soon(briefly(self._devtools.send("Page.handleJavaScriptDialog", answer)))

    async def _on_matches(self, selector: str, function: str) -> Any:
        script = f"{_FIND} return ({function})(found);"
        return await block(self._driver.execute_script, script, as_xpath(selector), selector)

    async def _element(self, selector: str, index: int) -> WebElement:
        element: WebElement = await self._on_matches(selector, f"found => found[{index}]")
        return element

    async def _click(self, selector: str, index: int) -> None:
        await block((await self._element(selector, index)).click)

    async def _fill(self, selector: str, index: int, value: str) -> None:
        # Typed, a line break would send the form, and a path would upload that file.
        await block((await self._element(selector, index)).clear)
        await self._on_matches(selector, f"found => found[{index}].focus()")
        await self._devtools.send("Input.insertText", {"text": value})

    async def _press(self, selector: str, index: int, key: str) -> None:
        await block((await self._element(selector, index)).send_keys, *map(_key, _chord(key)))


async def _stop(driver: asyncio.subprocess.Process) -> None:
    kill_group(driver.pid)
    await briefly(driver.communicate(b""))


def _chord(key: str) -> list[str]:
    return re.split(r"(?<=.)\+(?=.)", key)


def _key(name: str) -> str:
    """From the names that browsers use, such as `ArrowDown`."""
    with suppress(AttributeError):
        constant = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).upper()
        return name if len(name) == 1 else str(getattr(Keys, constant))
    raise PageError(f"unknown key {name!r}")
