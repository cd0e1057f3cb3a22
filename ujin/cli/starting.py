"""`ujin demo`, `init` and `doctor`, which help a new user to get started."""

import os
import sys
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Annotated

import typer

from ujin import __version__
from ujin.cli.flags import path_argument
from ujin.errors import ConfigError
from ujin.utils.extras import EXTRAS, install_hint

STARTER = """\
# What ujin watches. Poll it once with `ujin sweep FILE`, or for good with `ujin serve FILE`.
# `ujin jobs-serve FILE` also gives you a dashboard.

rate: 10                # polls a second, over all targets
concurrency: 8
respect_robots: false

# Each target starts at `base`, then learns its own pace between `min` and `max`.
defaults: {base: 5m, min: 1m, max: 6h}

# Where every change is sent, besides the screen.
sinks:
  - jsonl: {path: changes.jsonl}
  # - webhook:
  #     url: https://example.com/hook
  #     hmac_secret: ${HOOK_SECRET}

targets:
  # A page. A change in its menus or adverts is no alert, unless you write `compare: text`.
  - http:
      url: https://example.com/
      compare: auto
      # selectors: [h1, .price]       # only these regions count
      # ignore: ['\\d+ visitors']      # and these matches do not

  # A feed. Only a new entry is a change.
  - rss:
      url: https://github.com/scrapy/scrapy/releases.atom

  # One value in a JSON reply.
  - api:
      url: https://api.github.com/repos/scrapy/scrapy/releases/latest
      json_path: tag_name
      base: 1h

  # What a program prints. There is no shell.
  - command:
      argv: [date, +%F]
      key: today
"""


def demo(
    ui: Annotated[bool, typer.Option("--ui", help="Open the dashboard on it instead.")] = False,
    port: Annotated[int, typer.Option(help="That of the dashboard. [default: a free one]")] = 0,
) -> None:
    """Watch a small changing site on this machine for a few seconds.

    \b
    Examples:
      ujin demo
      ujin demo --ui
    """
    from ujin.cli import running

    if ui:
        running.need_extra("scrape", "demo --ui")
        from ujin.cli.demo_ui import run_dashboard

        run_dashboard(port)
    else:
        from ujin.cli.demo import run_demo

        run_demo()


def init(
    file: Annotated[Path, path_argument("[FILE]", "The file to write.")] = Path("targets.yaml"),
    force: Annotated[bool, typer.Option("--force", "-f", help="Replace an existing file.")] = False,
) -> None:
    """Write a commented targets file to start from.

    \b
    Examples:
      ujin init
      ujin init shops.yaml --force
    """
    try:
        with file.open("w" if force else "x", encoding="utf-8") as stream:
            stream.write(STARTER)
    except FileExistsError:
        raise ConfigError(f"{file} already exists; --force replaces it") from None
    except OSError as error:
        raise ConfigError(f"cannot write {file}: {error.strerror}") from None
    print(f"wrote {file}; edit it, then run: ujin sweep {file}")


def doctor() -> None:
    """Try each backend that is installed, and show how to get the rest.

    \b
    Examples:
      ujin doctor
    """
    import sqlite3

    from ujin.cli.output import table
    from ujin.cli.renderers import try_renderers
    from ujin.config.environment import Options
    from ujin.handlers.guard import EgressGuard
    from ujin.registry import SINKS, SOURCES, TRANSFORMS
    from ujin.runtime.plugins import plugins

    options = Options.load()
    EgressGuard(options)  # raises if a host list is malformed
    plugins.load(options.plugins_dir)
    folder = options.data_dir.absolute()
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    writable = nearest.is_dir() and os.access(nearest, os.W_OK)
    rows = [
        ["ujin", "ok", f"{__version__}, on Python {sys.version.split()[0]}"],
        ["http backend", "ok", _versions(["scrapy", "aiohttp"])],
        *try_renderers(options),
        ["store", "ok", f"SQLite {sqlite3.sqlite_version}"],
        ["data folder", "ok" if writable else "read-only", f"{folder} (UJIN_DATA_DIR)"],
        ["source kinds", "ok", ", ".join(SOURCES.names())],
        ["transform kinds", "ok", ", ".join(TRANSFORMS.names())],
        ["sink kinds", "ok", ", ".join(SINKS.names())],
    ]
    for name, error in plugins.errors.items():
        rows.append([f"plugin {name}", "failed" if error else "ok", error or ""])
    for extra, (purpose, packages) in EXTRAS.items():
        installed = _versions(packages)
        hint = f"for {purpose}, {install_hint(extra)}"
        rows.append([f"{extra} extra", "ok" if installed else "missing", installed or hint])
    table(["part", "state", "detail"], rows)


def _versions(packages: list[str]) -> str:
    try:
        return ", ".join(f"{package} {version(package)}" for package in packages)
    except PackageNotFoundError:
        return ""
