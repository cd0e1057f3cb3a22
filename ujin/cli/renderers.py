"""Sets obscura up, and tries each renderer out."""

import os
import shutil
import subprocess
from typing import TYPE_CHECKING

from ujin.errors import ConfigError, UjinError

if TYPE_CHECKING:
    from ujin.config.environment import Options

#: obscura/pin.txt says the same, for those who install it by hand.
OBSCURA_PACKAGE = "obscura>=0.1.7,<1"

_RELEASES = "https://github.com/h4ckf0r0day/obscura/releases"
_TRIAL = b"<body><script>document.body.append(6 * 7 + ' rendered')</script>"


def obscura_build() -> None:
    """Install the optional renderer obscura in UJIN_DATA_DIR, from its conda-forge package.

    It needs micromamba, mamba or conda, and compiles nothing.

    \b
    Examples:
      ujin obscura-build && ujin doctor
    """
    from ujin.config.environment import Options
    from ujin.handlers.obscura_version import find_fault
    from ujin.handlers.render import obscura_folder

    folder = obscura_folder(Options.load())
    by_hand = f"get the binary from {_RELEASES}, and put it on PATH or name it in OBSCURA_BIN"
    tool = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if tool is None:
        raise ConfigError(f"neither micromamba nor conda is installed; {by_hand}")
    action = "install" if (folder / "conda-meta").is_dir() else "create"
    channel = ["--override-channels", "--channel", "conda-forge"]
    command = [tool, action, "--yes", "--prefix", str(folder), *channel, OBSCURA_PACKAGE]
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        code = subprocess.run(command, stdin=subprocess.DEVNULL, check=False).returncode
    except OSError as error:
        raise ConfigError(f"cannot install in {folder}: {error.strerror}") from None
    if code or not os.access(folder / "bin" / "obscura", os.X_OK):
        raise UjinError(f"{tool} did not install obscura (exit code {code}); {by_hand}")
    if fault := find_fault(str(folder / "bin" / "obscura")):
        raise UjinError(f"{fault}; {by_hand}")
    print(f"obscura is at {folder / 'bin' / 'obscura'}; `ujin doctor` tries it out")


def try_renderers(options: "Options") -> list[list[str]]:
    """A row for each: it renders a page on loopback, whose text only a script can write."""
    import asyncio
    import time
    from typing import get_args

    from scrapy import Request

    from ujin.config.secrets import secrets
    from ujin.handlers import render
    from ujin.handlers.context import FETCH_CONTEXT
    from ujin.session import Session, embedded
    from ujin.session.resources import Resources
    from ujin.store import MEMORY

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        while (await reader.readline()).strip():
            pass
        writer.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n" + _TRIAL)
        writer.close()

    async def attempt(session: Session, backend: render.Backend, url: str) -> list[str]:
        if lack := render.lacking(options, backend):
            is_there = backend == "obscura" and render.find_obscura(options)
            return ["failed" if is_there else "missing", lack]
        began, context = time.monotonic(), session.new_context("127.0.0.1")
        try:
            meta = {"render": backend, FETCH_CONTEXT: context, "proxy": None}
            response = await session.download(Request(url, meta=meta))
        except UjinError as error:
            return ["failed", secrets.hide(str(error))]
        if b"42 rendered" not in response.body:
            return ["failed", "it did not run the page's script"]
        find = render.find_obscura if backend == "obscura" else render.find_chromium
        is_remote = backend == "playwright" and options.browser_cdp_url
        program = "the remote browser" if is_remote else find(options)
        return ["ok", f"{program} rendered a page in {time.monotonic() - began:.1f} s"]

    async def main() -> list[list[str]]:
        # The lists are for the sites that are watched, and would refuse this one.
        plain = options.model_copy(update={"egress_allowlist": (), "egress_denylist": ()})
        await render.check_obscura(options)
        async with (
            await asyncio.start_server(answer, "127.0.0.1", 0) as server,
            embedded(Resources.learning(MEMORY, plain)) as session,
        ):
            url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/"
            names = get_args(render.Backend)
            return [[f"{name} backend", *await attempt(session, name, url)] for name in names]

    return asyncio.run(main())
