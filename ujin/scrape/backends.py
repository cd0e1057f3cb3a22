"""The ways of fetching a page, for a client to choose from. The figures are rough guides."""

from typing import Any

from pydantic import BaseModel

from ujin.handlers import obscura, render
from ujin.handlers.browser.pool import PoolOptions
from ujin.session.resources import Resources


class Backend(BaseModel):
    """One way of fetching, as `/capabilities` describes it."""

    name: str
    description: str
    available: bool = False
    js_rendering: bool = True
    anti_bot_evasion: str = "none"
    relative_speed: str
    typical_latency_ms: tuple[int, int]
    memory_per_page_mb: int
    max_concurrency: int
    install_weight: str
    interaction: bool = False
    conditional_get: bool = False


_BROWSER: dict[str, Any] = {
    "relative_speed": "slow",
    "typical_latency_ms": (1000, 10_000),
    "memory_per_page_mb": 200,
    "install_weight": "heavy",
    "interaction": True,
}


def backends(resources: Resources) -> dict[str, Backend]:
    """Return each backend by name, with whether a service's caller may use it."""
    browser = _BROWSER | {"max_concurrency": PoolOptions.load(resources.settings).max_size}

    def renderer(name: render.Backend, description: str, **figures: Any) -> Backend:
        missing = render.lacking(resources.options, name, operator=False)
        description += f" It cannot be used: {missing}." if missing else ""
        return Backend(name=name, description=description, available=not missing, **figures)

    all_backends = [
        Backend(
            name="http",
            description="The page as its server sends it. A rule can impersonate a browser's TLS.",
            available=True,
            js_rendering=False,
            relative_speed="fast",
            typical_latency_ms=(50, 1000),
            memory_per_page_mb=5,
            max_concurrency=resources.concurrency,
            install_weight="none",
            conditional_get=True,
        ),
        renderer(
            "obscura",
            "A small headless browser, which only loads a page.",
            relative_speed="medium",
            typical_latency_ms=(300, 5000),
            memory_per_page_mb=50,
            max_concurrency=obscura.CONCURRENCY,
            install_weight="light",
        ),
        renderer("playwright", "Chromium, by Playwright.", **browser),
        renderer("selenium", "Chromium, by Selenium.", **browser),
    ]
    return {backend.name: backend for backend in all_backends}
