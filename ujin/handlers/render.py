"""What a request may ask of a renderer, in `meta["render"]`, and which renderers there are."""

import os
import shutil
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt
from scrapy import Request

from ujin.config import Config, Duration, Json, listed
from ujin.config.environment import Options
from ujin.errors import ConfigError, PollError
from ujin.handlers import obscura_version
from ujin.handlers.context import context_of
from ujin.handlers.guard import EgressGuard

#: Where a rendered response has its `Rendered`.
RENDERED = "rendered"
#: A request with this in its `meta` gets none of the cookies or headers of a rule.
WITHOUT_LOGIN = "ujin_without_login"

Backend = Literal["obscura", "playwright", "selenium"]
Format = Literal["jpeg", "png", "webp"]
Actions = Annotated[tuple[dict[str, Json], ...], BeforeValidator(listed)]

_CHROMIUMS = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "chromium-headless-shell",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)
_PLAYWRIGHT_FOLDERS = ("~/.cache/ms-playwright", "~/Library/Caches/ms-playwright")
_PLAYWRIGHT_BUILDS = (
    "chromium-*/chrome-linux*/chrome",
    "chromium-*/chrome-mac*/*.app/Contents/MacOS/*",
    "chromium_headless_shell-*/*/*headless?shell",
)


class RenderFailed(PollError):
    """The renderer failed, which says nothing of the host."""


class NoBrowserFree(RenderFailed):
    """Every browser stayed busy for as long as the request would wait."""


class EngineRefused(ConfigError):
    """The engine is there, but a caller may not use it."""


class Render(Config):
    #: `browser` is Chromium with the default engine; `auto` is obscura, if that will do.
    backend: Literal["auto", "browser", Backend] = "auto"
    actions: Actions = ()
    headless: bool | None = None
    #: The longest wait for the page to settle, and for the data that it has asked for.
    wait_ms: NonNegativeInt = 2000
    network_ms: NonNegativeInt = 10_000
    width: PositiveInt = 1440
    height: PositiveInt = 756
    scale: float = Field(1, ge=1)
    #: Whether to scroll through the page first, for what it loads lazily.
    prime: bool = False
    #: Whether to mark as `hidden` what style sheets hide, which no parser could tell.
    mark_hidden: bool = False
    #: Whether Chromium keeps from the page that it is headless, and driven by a program.
    stealth: bool = False
    screenshot: Format | None = None
    quality: int = Field(100, ge=1, le=100)
    #: The longest wait for a free browser.
    queue_secs: Duration = 600.0

    @classmethod
    def of(cls, asked: Any) -> Self:
        """From `True`, the name of a backend, or a mapping of these keys."""
        if isinstance(asked, cls):
            return asked
        try:
            return cls.parse({"backend": asked} if isinstance(asked, str) else _keys(asked))
        except ConfigError as error:
            raise ConfigError(f"meta['render']: {error}") from None

    @property
    def needs_browser(self) -> bool:
        return bool(self.actions or self.prime or self.screenshot)


def _keys(asked: Any) -> Any:
    return {} if asked in (True, 1) else asked


@dataclass
class Rendered:
    backend: str
    #: `{action, ok, elapsed_ms, error}` for each step of the recipe.
    log: list[dict[str, Any]] = field(default_factory=list)
    #: What went wrong and may have left part of the page out, in words that do not vary.
    gaps: list[str] = field(default_factory=list)
    screenshot: bytes | None = None

    @property
    def faults(self) -> str | None:
        failed = (step for step in self.log if not step["ok"])
        steps = [f"the step {step['action']} failed: {step['error']}" for step in failed]
        return "; ".join([*steps, *self.gaps]) or None


def withholds_login(request: Request) -> bool:
    """Whether a rule's login is withheld: from a caller's crawl, and from a caller's recipe,
    whose scripts could read the cookies and act with them."""
    if request.meta.get(WITHOUT_LOGIN):
        return True
    context, render = context_of(request), request.meta.get("render")
    return bool(render and context and not context.operator and Render.of(render).actions)


def choose(
    options: Options, asked: str, *, prefer_browser: bool = False, operator: bool = True
) -> Backend:
    """The backend for what was asked. Raises a `ConfigError` that says how to get it."""
    engine = options.browser_engine
    # Chromium stands in for an obscura that may not be used,
    # but an operator who asks for one that is not there is told so.
    is_lost = asked == "obscura" and operator and not find_obscura(options)
    choices: dict[str, list[Backend]] = {
        "auto": [engine, "obscura"] if prefer_browser else ["obscura", engine],
        "browser": [engine],
        "obscura": ["obscura"] if is_lost else ["obscura", engine],
        "playwright": ["playwright"],
        "selenium": ["selenium"],
    }
    lacks = []
    for backend in choices[asked]:
        if (lack := lacking(options, backend, operator=operator)) is None:
            return backend
        if not operator and lack == selenium_refusal(options):
            raise EngineRefused(lack)
        lacks.append(lack)
    raise ConfigError(f"there is no renderer: {'; '.join(lacks)}")


def selenium_refusal(options: Options) -> str | None:
    """Why callers may not use Selenium, if they may not."""
    if variable := EgressGuard(options).opening_to_loopback():
        return (
            f"callers may not use the engine selenium, since {variable} may let them reach its "
            "control ports on loopback; use the engine playwright (UJIN_BROWSER_ENGINE)"
        )
    return None


async def check_obscura(options: Options) -> None:
    """Learn the version of obscura, so that `lacking` can tell if it is too old."""
    if path := find_obscura(options):
        await obscura_version.check(path)


def lacking(options: Options, backend: Backend, *, operator: bool = True) -> str | None:
    """What stands in the way of a backend, if anything does. It runs no program."""
    if backend == "obscura":
        if not operator:
            return "obscura renders no caller's page, since the egress guard does not hold in it"
        if path := find_obscura(options):
            return obscura_version.known_fault(path)
        return "obscura is not found (run `ujin obscura-build`, or set OBSCURA_BIN)"
    if backend == "selenium" and not operator and (refusal := selenium_refusal(options)):
        return refusal
    if options.browser_enabled is False:
        return "UJIN_BROWSER_ENABLED is off"
    if not find_spec("scrapy_playwright" if backend == "playwright" else backend):
        return f"{backend} needs ujin's 'browser' extra"
    if not (find_chromium(options) or (backend == "playwright" and options.browser_cdp_url)):
        if options.chrome_bin:
            return f"UJIN_CHROME_BIN is no program: {options.chrome_bin}"
        return "Chromium is not found (install it, or set UJIN_CHROME_BIN)"
    if backend == "selenium" and not _program(options.chromedriver_bin):
        return "chromedriver is not found (install it, or set UJIN_CHROMEDRIVER_BIN)"
    return None


def obscura_folder(options: Options) -> Path:
    return options.data_dir.absolute() / "obscura"


def find_obscura(options: Options) -> str | None:
    if "obscura_bin" in options.model_fields_set:
        return _program(options.obscura_bin)
    return _program(options.obscura_bin) or _program(obscura_folder(options) / "bin" / "obscura")


def find_chromium(options: Options) -> str | None:
    if options.chrome_bin:
        return _program(options.chrome_bin)
    return next(filter(None, map(_program, _CHROMIUMS)), None) or _playwrights_chromium()


def _playwrights_chromium() -> str | None:
    """Looked for here, since to ask Playwright is to start its driver."""
    chosen = os.environ.get("PLAYWRIGHT_BROWSERS_PATH")
    for folder in [chosen] if chosen else _PLAYWRIGHT_FOLDERS:
        for pattern in _PLAYWRIGHT_BUILDS:
            if builds := sorted(Path(folder).expanduser().glob(pattern)):
                return _program(builds[-1])
    return None


def _program(name: str | Path) -> str | None:
    found = shutil.which(name)
    return str(Path(found).absolute()) if found else None
