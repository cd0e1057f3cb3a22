"""The ways of fetching a page, for a client to choose from. The figures are rough guides."""

from typing import Any

from pydantic import BaseModel


class Backend(BaseModel):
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
    "max_concurrency": 4,
    "install_weight": "heavy",
    "interaction": True,
}


def backends(concurrency: int) -> dict[str, Backend]:
    absent = "This version of ujin cannot use it."
    found = [
        Backend(
            name="http",
            description="The page as its server sends it. A rule can impersonate a browser's TLS.",
            available=True,
            js_rendering=False,
            relative_speed="fast",
            typical_latency_ms=(50, 1000),
            memory_per_page_mb=5,
            max_concurrency=concurrency,
            install_weight="none",
            conditional_get=True,
        ),
        Backend(
            name="obscura",
            description=f"A small headless browser. {absent}",
            relative_speed="medium",
            typical_latency_ms=(300, 5000),
            memory_per_page_mb=50,
            max_concurrency=8,
            install_weight="light",
        ),
        Backend(name="playwright", description=f"Chromium, by Playwright. {absent}", **_BROWSER),
        Backend(name="selenium", description=f"Chromium, by Selenium. {absent}", **_BROWSER),
    ]
    return {backend.name: backend for backend in found}
