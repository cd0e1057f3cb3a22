"""`ujin obscura-build`, and the trial of each renderer that `ujin doctor` reports."""

import os
import shutil
import subprocess
from typing import TYPE_CHECKING

from ujin.errors import ConfigError, UjinError

if TYPE_CHECKING:
    from ujin.config.environment import Options

#: Keep this equal to obscura/pin.txt, which serves manual installs.
OBSCURA_PACKAGE = "obscura>=0.1.7,<1"

_RELEASES = "https://github.com/h4ckf0r0day/obscura/releases"
_TRIAL = "<body><script>document.body.append(6 * 7 + ' rendered')</script>"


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
    if problem := find_fault(str(folder / "bin" / "obscura")):
        raise UjinError(f"{problem}; {by_hand}")
    print(f"obscura is at {folder / 'bin' / 'obscura'}; `ujin doctor` tries it out")


def try_renderers(options: "Options") -> list[list[str]]:
    """Return a table row for each renderer, after it has tried a scripted page on loopback."""
    import asyncio
    import time
    from typing import get_args

    from scrapy import Request

    from ujin.cli.demo import serving
    from ujin.config.secrets import secrets
    from ujin.handlers import render
    from ujin.handlers.context import FETCH_CONTEXT
    from ujin.session import Session, embedded
    from ujin.session.resources import Resources
    from ujin.store import MEMORY

    async def attempt(session: Session, backend: render.Backend, url: str) -> list[str]:
        if reason := render.lacking(options, backend):
            is_installed = backend == "obscura" and render.find_obscura(options)
            return ["failed" if is_installed else "missing", reason]
        started_at, context = time.monotonic(), session.new_context("127.0.0.1")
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
        return ["ok", f"{program} rendered a page in {time.monotonic() - started_at:.1f} s"]

    async def main(url: str) -> list[list[str]]:
        # The egress lists are meant for watched sites, and would refuse the trial page.
        unrestricted = options.model_copy(update={"egress_allowlist": (), "egress_denylist": ()})
        await render.check_obscura(options)
        async with embedded(Resources.learning(MEMORY, unrestricted)) as session:
            names = get_args(render.Backend)
            return [[f"{name} backend", *await attempt(session, name, url)] for name in names]

    with serving(lambda path: ("text/html", _TRIAL)) as origin:
        return asyncio.run(main(f"{origin}/"))
