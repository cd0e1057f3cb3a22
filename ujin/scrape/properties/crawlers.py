"""The crawler names by which clients choose a way of fetching, and their requests."""

import json
from importlib.util import find_spec
from typing import Any, NamedTuple

from pydantic import ConfigDict, Field

from ujin.config import Config, Text, suggest
from ujin.config.environment import Options
from ujin.errors import ConfigError
from ujin.handlers.render import lacking

#: With no crawler named, the per-domain rules and the fetch chain choose.
AUTO = "Auto"
BACKENDS = {
    AUTO: "auto",
    **dict.fromkeys(["RequestsCrawler", "HttpxCrawler", "CrawleeScript"], "http"),
    **dict.fromkeys(["StealthRequestsCrawler", "CurlCffiCrawler"], "curl"),
    "PlaywrightScript": "playwright",
    **dict.fromkeys(
        ["SeleniumChromeHeadless", "SeleniumChromeFull", "SeleniumUndetected", "SeleniumBase"],
        "selenium",
    ),
}

_TIMEOUT_SECS, _LONGEST_TIMEOUT, _LONGEST_DELAY = 20.0, 120.0, 30.0


class _CrawlerSettings(Config):
    model_config = ConfigDict(extra="ignore")

    timeout_s: float | None = Field(None, ge=0)
    delay_s: float | None = Field(None, ge=0)


class _CrawlerData(Config):
    name: Text | None = None
    crawler: Text | None = None
    handler_class: Text | None = None
    settings: _CrawlerSettings = _CrawlerSettings()


class InspectionRequest(NamedTuple):
    """The page to inspect, and how to fetch it."""

    url: str
    crawler: str = AUTO
    timeout_s: float = _TIMEOUT_SECS
    delay_s: float = 0.0
    #: Whether what is known of platforms is used.
    platforms: bool = True

    @classmethod
    def of(
        cls, url: str | None, crawler_data: str | None = None, **given: Any
    ) -> "InspectionRequest":
        """Build a request. A keyword overrides that key of `crawler_data`, or of its settings."""
        if not (url := (url or "").strip()):
            raise ConfigError("No url provided")
        try:
            data = json.loads(crawler_data or "{}")
            data = {key: data[key] for key in _CrawlerData.model_fields if key in data}
        except (ValueError, TypeError, RecursionError):
            raise ConfigError("crawler_data should be a JSON object") from None
        parsed = _CrawlerData.parse(data)
        keys = (
            parsed.model_dump()
            | parsed.settings.model_dump()
            | {k: v for k, v in given.items() if v}
        )
        settings = _CrawlerSettings.parse({key: keys[key] for key in _CrawlerSettings.model_fields})
        return cls(
            url,
            crawler_named(keys["name"], keys["crawler"]) or AUTO,
            min(settings.timeout_s or _TIMEOUT_SECS, _LONGEST_TIMEOUT),
            min(settings.delay_s or 0.0, _LONGEST_DELAY),
            keys["handler_class"] != "HttpPageHandler",
        )


def crawler_named(*names: str | None) -> str | None:
    """Return the first known name. A client may send a label of its own beside a known one."""
    if not (given := list(filter(None, names))):
        return None
    if known := [name for name in given if name in BACKENDS]:
        return known[0]
    hint = suggest(given[0], BACKENDS) or f"; available: {', '.join(BACKENDS)}"
    raise ConfigError(f"unknown crawler {given[0]!r}{hint}")


def described(request: InspectionRequest, options: Options) -> dict[str, Any]:
    """Describe a request's crawler and settings, as the Options section and `/infoj` do."""
    backend = BACKENDS[request.crawler]
    is_browser = backend in ("playwright", "selenium")
    missing = (
        lacking(options, "selenium" if backend == "selenium" else "playwright", operator=False)
        if is_browser
        else backend == "curl" and not find_spec("curl_cffi")
    )
    settings = {"timeout_s": request.timeout_s, "delay_s": request.delay_s}
    names = {"name": request.crawler, "crawler": request.crawler}
    return names | {"enabled": not missing, "settings": settings}
