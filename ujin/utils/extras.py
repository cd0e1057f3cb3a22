"""The optional parts of an install, and what to say when one is missing."""

from functools import cache
from importlib.util import find_spec

from ujin.errors import ConfigError

#: What each extra is for, and its packages.
EXTRAS = {
    "web": (
        "scraping, notifications, impersonation and PDFs",
        [
            "trafilatura",
            "extruct",
            "html-to-markdown",
            "phonenumbers",
            "apprise",
            "curl-cffi",
            "pypdf",
        ],
    ),
    "scrape": (
        "the HTTP services",
        ["fastapi", "uvicorn", "websockets", "prometheus-client", "jinja2"],
    ),
    "browser": ("rendering in Chromium", ["scrapy-playwright", "playwright", "selenium", "boto3"]),
    "mcp": ("the MCP server", ["mcp"]),
    "sentry": ("reporting errors to Sentry", ["sentry-sdk"]),
    "scrapyd": ("running on several machines", ["scrapyd", "scrapyd-client", "scrapy-redis"]),
}


def install_hint(extra: str) -> str:
    return f"run in ujin's checkout: pip install '.[{extra}]'"


@cache
def need(extra: str, user: str, *packages: str) -> None:
    """Raise `ConfigError` if a package of an extra is missing. By default, check them all."""
    if any(find_spec(name.replace("-", "_")) is None for name in packages or EXTRAS[extra][1]):
        raise ConfigError(f"{user} needs the {extra} extra; {install_hint(extra)}")
