"""The options in `meta["render"]`, and the choice among the renderers that are installed."""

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

#: The `meta` key under which a rendered response has its `Rendered`.
RENDERED = "rendered"
#: A request with this `meta` key gets none of a per-domain rule's cookies or headers.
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
    """The renderer itself failed, which is not the host's fault."""


class NoBrowserFree(RenderFailed):
    """Every browser stayed busy for as long as the request would wait."""


class EngineRefused(ConfigError):
    """The browser engine is installed, but a caller may not use it."""


class Render(Config):
    """How one request is to be rendered."""

    #: `browser` is Chromium with the default engine. `auto` prefers obscura where it is enough.
    backend: Literal["auto", "browser", Backend] = "auto"
    actions: Actions = ()
    headless: bool | None = None
    #: The longest waits for the page to settle, and for its data requests to finish.
    wait_ms: NonNegativeInt = 2000
    network_ms: NonNegativeInt = 10_000
    width: PositiveInt = 1440
    height: PositiveInt = 756
    scale: float = Field(1, ge=1)
    #: Whether to scroll through the page first, to trigger its lazy loading.
    prime: bool = False
    #: Whether to add `hidden` to the elements that CSS hides, which an HTML parser cannot tell.
    mark_hidden: bool = False
    #: Whether Chromium hides from the page that it is headless and automated.
    stealth: bool = False
    screenshot: Format | None = None
    quality: int = Field(100, ge=1, le=100)
    #: Whether the screenshot only goes with the page: it reaches below the viewport, and may fail.
    illustrates: bool = False
    #: The longest wait for a free browser.
    queue_secs: Duration = 600.0

    @classmethod
    def of(cls, value: Any) -> Self:
        """Parse `meta["render"]`: `True`, the name of a backend, or a mapping of these keys."""
        if isinstance(value, cls):
            return value
        keys = {"backend": value} if isinstance(value, str) else value
        try:
            return cls.parse({} if keys in (True, 1) else keys)
        except ConfigError as error:
            raise ConfigError(f"meta['render']: {error}") from None

    def with_illustration(self) -> Self:
        """Return these options with the screenshot that is kept with a version of a page."""
        return self.model_copy(update={"screenshot": "webp", "quality": 60, "illustrates": True})

    @property
    def needs_browser(self) -> bool:
        return bool(self.actions or self.prime or self.screenshot)


@dataclass
class Rendered:
    """A report of how a page was rendered."""

    backend: str
    #: `{action, ok, elapsed_ms, error}` for each step of the recipe.
    log: list[dict[str, Any]] = field(default_factory=list)
    #: Failures that may have left out part of the page, worded the same way on every poll.
    gaps: list[str] = field(default_factory=list)
    screenshot: bytes | None = None

    @property
    def faults(self) -> str | None:
        failed = (step for step in self.log if not step["ok"])
        steps = [f"the step {step['action']} failed: {step['error']}" for step in failed]
        return "; ".join([*steps, *self.gaps]) or None


def withholds_login(request: Request) -> bool:
    """Whether a per-domain rule's cookies and headers must be kept from this request.

    A caller's crawl gets none. Nor does a caller's recipe, whose scripts could read and use them.
    """
    if request.meta.get(WITHOUT_LOGIN):
        return True
    context, render = context_of(request), request.meta.get("render")
    return bool(render and context and not context.operator and Render.of(render).actions)


def choose(
    options: Options, requested: str, *, prefer_browser: bool = False, operator: bool = True
) -> Backend:
    """Return the backend to use, or raise a `ConfigError` that says how to install one."""
    engine = options.browser_engine
    # Chromium replaces an obscura that is refused or too old, but an operator who asks for obscura
    # by name gets an error if it is not installed.
    is_missing = requested == "obscura" and operator and not find_obscura(options)
    choices: dict[str, list[Backend]] = {
        "auto": [engine, "obscura"] if prefer_browser else ["obscura", engine],
        "browser": [engine],
        "obscura": ["obscura"] if is_missing else ["obscura", engine],
        "playwright": ["playwright"],
        "selenium": ["selenium"],
    }
    reasons = []
    for backend in choices[requested]:
        if (reason := lacking(options, backend, operator=operator)) is None:
            return backend
        if not operator and reason == selenium_refusal(options):
            raise EngineRefused(reason)
        reasons.append(reason)
    raise ConfigError(f"there is no renderer: {'; '.join(reasons)}")


def selenium_refusal(options: Options) -> str | None:
    """Return why callers may not use Selenium, or None if they may."""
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
    """Return why a backend cannot be used, or None if it can. No program is run."""
    if backend == "obscura":
        if not operator:
            return "obscura renders no caller's page, since the egress guard does not hold in it"
        if path := find_obscura(options):
            return obscura_version.known_problem(path)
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
    """Find Playwright's Chromium on disk, since asking Playwright would start its driver."""
    chosen = os.environ.get("PLAYWRIGHT_BROWSERS_PATH")
    for folder in [chosen] if chosen else _PLAYWRIGHT_FOLDERS:
        for pattern in _PLAYWRIGHT_BUILDS:
            if builds := sorted(Path(folder).expanduser().glob(pattern)):
                return _program(builds[-1])
    return None


def _program(name: str | Path) -> str | None:
    path = shutil.which(name)
    return str(Path(path).absolute()) if path else None
