"""The per-domain rules file: how to fetch each site, and how to read it."""

import logging
from collections.abc import Iterator, Mapping
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator

from ujin.config import Config, Cookies, HeaderMap, Proxy, Text, Url, listed, suggest
from ujin.config.environment import Options
from ujin.config.reloader import Reloader
from ujin.config.secrets import secrets
from ujin.config.yamlfile import parse_config, read_config, shipped
from ujin.errors import ConfigError, PollError
from ujin.extract.profile import ExtractionRules, Patterns, search
from ujin.utils.values import short_hash

logger = logging.getLogger(__name__)

C = TypeVar("C", bound=Config)
Proxies = Annotated[tuple[Proxy, ...], BeforeValidator(listed)]


def _check_profile(name: str) -> str:
    if name not in shipped("user_agents"):
        raise ValueError(f"should be one of {', '.join(shipped('user_agents'))}")
    return name


def _check_browser(name: str) -> str:
    if find_spec("curl_cffi"):  # without it, each download says what to install
        from curl_cffi import BrowserTypeLiteral

        if name not in (known := vars(BrowserTypeLiteral)["__args__"]):
            raise ValueError(f"should be a browser that curl_cffi knows{suggest(name, known)}")
    return name


def _by_scheme(proxies: Any) -> Any:
    if not isinstance(proxies, Mapping):
        return {"all": proxies}
    return {scheme.removesuffix("://"): urls for scheme, urls in proxies.items()}


class Rule(ExtractionRules):
    """The settings of one host in the rules file."""

    url_patterns: Patterns | None = None
    strategy: Literal["auto", "http", "obscura", "browser", "sitemap_news", "rss"] = "auto"
    sitemap_url: Url | None = None
    rss_url: Url | None = None
    tier: Text = "mainstream"
    backend: Literal["auto", "curl", "httpx", "playwright"] = "auto"
    ua_profile: Annotated[str, AfterValidator(_check_profile)] | None = None
    impersonate: Annotated[str, AfterValidator(_check_browser)] | None = None
    extra_headers: HeaderMap | None = None
    cookies: Cookies | None = None
    proxies: (
        Annotated[dict[Literal["http", "https", "all"], Proxies], BeforeValidator(_by_scheme)]
        | None
    ) = None
    respect_robots: bool | None = None
    #: No site has a handler of its own, so any other is skipped with a warning.
    handler: Literal["generic"] = "generic"

    @property
    def headers(self) -> dict[str, str]:
        profile = shipped("user_agents")[self.ua_profile]["headers"] if self.ua_profile else {}
        return {**profile, **(self.extra_headers or {})}

    @property
    def browser(self) -> str | None:
        """The browser that curl_cffi impersonates, or None for plain HTTP."""
        if self.backend == "curl" and not self.impersonate:
            profile = self.ua_profile
            return shipped("user_agents")[profile]["impersonate"] if profile else "chrome"
        return None if self.backend == "httpx" else self.impersonate

    @cached_property
    def reading(self) -> ExtractionRules:
        """The rule's extraction settings alone, so that no secret goes to a worker process."""
        return ExtractionRules.model_construct(
            **{key: getattr(self, key) for key in ExtractionRules.model_fields}
        )

    @cached_property
    def signature(self) -> str:
        return short_hash(self.model_dump_json(exclude_defaults=True))


class Rules:
    """Finds a URL's rule. A saved file is read again, and a bad edit leaves the old rules."""

    def __init__(self, options: Options) -> None:
        self._path, self._options = options.per_host_config_path, options
        self._rules: dict[str, Rule] = {}
        self._reloader = Reloader("the rules stay as they were")
        if self._path:
            self._reloader.watch(self._path)
            self._read(self._path)

    def match(self, url: str) -> tuple[str, Rule] | None:
        """Return the host under which the URL's rule is listed, and that rule."""
        if self._path is None:
            return None
        if self._reloader.was_saved():
            with self._reloader.logging_errors():
                self._read(self._path)
        name = next((name for name in _candidate_hosts(url) if name in self._rules), None)
        if name is None:
            return None
        rule, seconds = self._rules[name], self._options.regex_timeout_secs
        if rule.url_patterns is None or any(search(p, url, seconds) for p in rule.url_patterns):
            return name, rule
        return None

    def get(self, url: str) -> Rule | None:
        match = self.match(url)
        return match[1] if match else None

    def _read(self, path: Path) -> None:
        text = read_config(path, self._options, "rules file (PER_HOST_CONFIG_PATH)")
        if (document := parse_config(text, path, self._options)) is None and self._rules:
            raise ConfigError(f"{path} is empty")  # an editor may have truncated it
        if not isinstance(document := document or {}, Mapping):
            raise ConfigError(f"{path} should be a mapping, with the rules under 'hosts:'")
        rules = {}
        for section, hosts in document.items():
            if section not in ("hosts", "domains"):
                logger.warning("%s: %r is skipped; the rules go under 'hosts'", path, section)
            elif not isinstance(hosts or {}, Mapping):
                raise ConfigError(f"{path}: {section!r} should map each host to its rule")
            else:
                for host, rule in (hosts or {}).items():
                    rules[_normalize_host(host)] = _parse_leniently(
                        Rule, rule or {}, f"{path}: {host}"
                    )
        self._rules = rules


def _normalize_host(written: str) -> str:
    name = written.strip().lower().rpartition("://")[2].strip("/").removeprefix(".")
    try:
        return name.encode("idna").decode()
    except UnicodeError:
        return name


def _candidate_hosts(url: str) -> Iterator[str]:
    """Yield the names that may list a URL's rule: its host, then wildcards, then parent domains."""
    parts = urlsplit(url)
    host = _normalize_host(parts.hostname or "").rstrip(".")
    labels = host.split(".")
    parents = [] if labels[-1].isdigit() else [".".join(labels[n:]) for n in range(1, len(labels))]
    yield from (parts.netloc.rpartition("@")[2].lower(), host)
    yield from (f"*.{parent}" for parent in parents)
    yield from (*parents, "*")


def _parse_leniently(model: type[C], data: Any, place: str) -> C:
    """Parse the valid parts of `data`, and warn of each key or item that is skipped."""
    if not isinstance(data, Mapping):
        logger.warning("%s is skipped: it should be a mapping", place)
        return model()
    kept: dict[str, Any] = {}
    for key, value in data.items():
        if key == "proxies":
            try:
                model.parse({key: value})
            except ConfigError as error:  # skipping the key would send the requests direct
                raise ConfigError(f"{place}: {error}") from None
        inner = key in model.model_fields and model.model_fields[key].annotation
        if isinstance(inner, type) and issubclass(inner, Config):
            kept[key] = _parse_leniently(inner, value or {}, f"{place}: {key}")
        elif isinstance(value, list) and inner:
            items = [item for item in value if _is_valid(model, key, [item], place)]
            # With none of its patterns left, a rule applies to no URL, and not to all.
            if items or (value and key == "url_patterns"):
                kept[key] = items
        elif _is_valid(model, key, value, place):
            kept[key] = value
        elif key == "url_patterns":
            kept[key] = []
    return model.parse(kept)


def _is_valid(model: type[Config], key: str, value: Any, place: str) -> bool:
    try:
        model.parse({key: value})
    except (ConfigError, PollError) as error:
        named = f" {value[0]!r}" if key == "strategy_order" and isinstance(value, list) else ""
        logger.warning("%s: skipped%s: %s", place, named, secrets.hide(str(error)))
        return False
    return True
