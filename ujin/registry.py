"""Maps the `kind` names in configs to ujin's classes, imported on first use, and to plugins."""

import inspect
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any, TypeVar

from ujin.config import Caller, suggest
from ujin.config.kind import KindSpec
from ujin.errors import ConfigError, describe
from ujin.runtime.hub import Hub
from ujin.utils.values import plain

F = TypeVar("F", bound=Callable[..., Any])

PLUGIN = "plugin:"


@dataclass(frozen=True, kw_only=True)
class BuildContext:
    """The services that a plugin's factory may use. Any that the command lacks is None."""

    scrape_service: Any = None
    hub: Hub = field(default_factory=Hub)
    store: Any = None
    browser: Any = None
    page: Any = None


class KindRegistry:
    """The built-in and plugin kinds of one role, such as sources or sinks."""

    def __init__(self, role: str, method: str, paths: dict[str, str]) -> None:
        self.role, self._method = role, method
        self._builtin: dict[str, Any] = dict(paths)
        self._names = {path: name for name, path in paths.items()}
        self.plugins: dict[str, Callable[..., Any]] = {}

    def names(self) -> list[str]:
        return sorted({*self._builtin, *self.plugins})

    def is_own(self, kind: str) -> bool:
        return kind in self._builtin

    def name_of(self, built: object) -> str | None:
        """Return the kind of an object, or None unless its exact class is a built-in kind."""
        return self._names.get(f"{type(built).__module__}:{type(built).__name__}")

    def get(self, kind: object) -> Any:
        """Return a built-in kind's class, or None for a plugin. Raise if the kind is unknown."""
        if isinstance(kind, str) and kind in self._builtin:
            if isinstance(self._builtin[kind], str):
                self._builtin[kind] = resolve_name(self._builtin[kind])
            return self._builtin[kind]
        if isinstance(kind, str) and kind.removeprefix(PLUGIN) in self.plugins:
            return None
        available = ", ".join(self.names()) or "none"
        hint = suggest(kind, self.names())
        raise ConfigError(f"unknown {self.role} kind {kind!r}; available: {available}{hint}")

    def build(
        self, kind: Any, config: Any, context: BuildContext, caller: Caller | None = None
    ) -> tuple[KindSpec, Any]:
        if builtin := self.get(kind):
            built = builtin.from_config(config, caller)
            return KindSpec(kind, built.config_json), built
        if not isinstance(config, Mapping):
            raise ConfigError("the config must be a mapping of keys to values")
        name = kind.removeprefix(PLUGIN)
        kind_spec = KindSpec(PLUGIN + name, json.dumps(plain(config)))
        try:
            built = _call(self.plugins[name], json.loads(kind_spec.config), context)
        except KeyError as error:
            raise ConfigError(f"missing required config key {error}") from None
        except Exception as error:  # the plugin has most likely rejected the config
            raise ConfigError(f"the plugin {name!r} failed: {describe(error)}") from None
        if not callable(getattr(built, self._method, None)):
            raise ConfigError(f"what the plugin {name!r} built has no {self._method}() method")
        return kind_spec, built

    def register(self, name: str) -> Callable[[F], F]:
        if not isinstance(name, str) or not name:
            raise TypeError(f'a name is needed, as in @register.{self.role}("name")')

        def add(factory: F) -> F:
            self.plugins[name.removeprefix(PLUGIN)] = factory
            return factory

        return add


def _call(factory: Callable[..., Any], config: dict[str, Any], context: BuildContext) -> Any:
    try:
        inspect.signature(factory).bind(config, context)
    except TypeError:
        return factory(config)
    return factory(config, context)


SOURCES = KindRegistry(
    "source",
    "poll",
    {
        "amazon_search": "ujin.poll.marketplace:AmazonSearchPollable",
        "api": "ujin.poll.api:ApiPollable",
        "browser": "ujin.poll.browser:BrowserPollable",
        "command": "ujin.poll.command:CommandPollable",
        "crawl": "ujin.crawl.source:CrawlPollable",
        "graphql": "ujin.poll.graphql:GraphQLPollable",
        "http": "ujin.poll.http:HttpPollable",
        "list": "ujin.poll.list:ListPollable",
        "marketplace_search": "ujin.poll.marketplace:MarketplaceSearchPollable",
        "product": "ujin.poll.product:ProductPollable",
        "rss": "ujin.poll.rss:RssPollable",
        "scrape": "ujin.scrape.source:ScrapePollable",
        "site": "ujin.poll.site:SitePollable",
        "sitemap": "ujin.poll.sitemap:SitemapPollable",
        "spider": "ujin.poll.spider:SpiderPollable",
        "watchlist": "ujin.watchlists.job:WatchlistPollable",
        "mastodon": "ujin.poll.social:MastodonPollable",
        "truth": "ujin.poll.social:TruthPollable",
        "twitter": "ujin.poll.social:TwitterPollable",
        "x": "ujin.poll.social:XPollable",
        "x_trends": "ujin.poll.social:TrendsPollable",
    },
)

TRANSFORMS = KindRegistry(
    "transform",
    "apply",
    {
        "aggregate": "ujin.transforms.lists:Aggregate",
        "chunk": "ujin.transforms.split:Chunk",
        "dedupe": "ujin.transforms.dedupe:Dedupe",
        "fill": "ujin.transforms.fields:Fill",
        "filter": "ujin.transforms.choose:Filter",
        "flatten": "ujin.transforms.split:Flatten",
        "limit": "ujin.transforms.lists:Limit",
        "regex": "ujin.transforms.text:Regex",
        "rename": "ujin.transforms.fields:Rename",
        "select": "ujin.transforms.choose:Select",
        "sort": "ujin.transforms.lists:Sort",
        "summarize": "ujin.crawl.summaries:Summarize",
        "template": "ujin.transforms.text:Template",
        "unique": "ujin.transforms.lists:Unique",
        "when": "ujin.transforms.when:When",
    },
)

SINKS = KindRegistry(
    "sink",
    "emit",
    {
        "csv": "ujin.sinks.csv:CsvSink",
        "file": "ujin.sinks.jsonl:JsonlSink",
        "forward": "ujin.sinks.webhook:WebhookSink",
        "jsonl": "ujin.sinks.jsonl:JsonlSink",
        "notify": "ujin.sinks.notify:NotifySink",
        "sqlite": "ujin.sinks.sqlite:SqliteSink",
        "stdout": "ujin.sinks.stdout:StdoutSink",
        "webhook": "ujin.sinks.webhook:WebhookSink",
        "ws": "ujin.sinks.ws:WsSink",
    },
)

ACTIONS = KindRegistry("action", "__call__", {})
SCORERS = KindRegistry("scorer", "score_links", {})

ROLES = (SOURCES, TRANSFORMS, SINKS, ACTIONS, SCORERS)


class _Register:
    """Put `@register.source("name")` on a plugin's factory that takes `(cfg)` or `(cfg, ctx)`."""

    source, transform, sink, action, scorer = (kinds.register for kinds in ROLES)


register = _Register()
