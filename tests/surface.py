"""The public surface, as one line for each name. `make reference` pins it in data/surface.txt."""

import inspect
import re
from pathlib import Path
from pkgutil import resolve_name

from pydantic import BaseModel
from scrapy.settings import Settings
from scrapy.spiderloader import SpiderLoader
from typer.main import get_command

import ujin
from ujin import poll
from ujin.cli import app, running
from ujin.config.environment import Options
from ujin.jobs.files import JobFiles, TargetsFile
from ujin.registry import SINKS, SOURCES, TRANSFORMS
from ujin.store import MEMORY

PINS = Path(__file__).parent / "data" / "surface.txt"
ROOT = Path(__file__).parent.parent
_FOR_DEVELOPERS = ("architecture", "benchmarks", "development")
_PAGES = [ROOT / "README.md", *(p for p in ROOT.glob("docs/*.md") if p.stem not in _FOR_DEVELOPERS)]
#: The code blocks and code spans of the user manual.
CODE = "\n".join(
    code for page in _PAGES for code in re.findall(r"```.*?```|`[^`]+`", page.read_text(), re.S)
)
SHOWN = set(re.findall(r"\w+", CODE))

#: What the manual shows, besides `ujin.__all__` and the modules that its names are defined in.
NAMES = {
    "adapt": "AdaptiveInterval Backoff Cadence CircuitBreaker HostRecord LearnedRateLimiter"
    " PolicySignals SignalAdvisor SiteStore StrategyFeedback TokenBucket derive_signals",
    "cache": "Cache Cooldowns",
    "client": "RemoteServer ServiceError",
    "diff": "diff_json diff_text",
    "errors": "Broken ConfigError PollError StoreError UjinError",
    "extract": "extract_article extract_auto extract_contacts extract_feeds extract_html"
    " extract_images extract_links extract_markdown extract_metadata extract_structured"
    " extract_table_sets extract_tables",
    "fetch": "Page fetch",
    "handlers.http": "HttpDownloadHandler",
    "jobs.client": "JobsClient ServiceError",
    "middlewares.pacing": "PacingMiddleware",
    "pipelines": "CsvPipeline JsonlPipeline NotifyPipeline SqlitePipeline StdoutPipeline"
    " WebhookPipeline WsPipeline",
    "poll.base": "Pollable PollResult decide_changed fingerprint",
    "proxy": "ProxyPool",
    "registry": "BuildContext",
    "robots": "RobotsCache",
    "scrape": "Article HostCooldown Link NullScorer Scorer ScrapeConfig ScrapeError ScrapeResult"
    " ScrapeService build_scrape_service",
    "session": "any_session",
    "signals": "alarm_raised item_changed item_new item_removed item_unchanged",
    "sinks": "Rejected",
    "sources.social": "SocialResult mastodon_posts search_web searched_posts truth_posts x_posts"
    " x_trends",
    "sources": "FeedEntry Sitemap find_feeds find_sitemaps parse_feed parse_sitemap",
    "spiders": "PollSpider ScrapeSpider SiteCrawlSpider",
    "trends": "BreakingScorer",
}
SETTINGS = """config.environment:Options scrape:ScrapeConfig scrape.rendering:RenderLimits
scrape.screenshots:BucketOptions handlers.browser.pool:PoolOptions crawl.spec:CrawlOptions
incremental.options:IncrementalOptions"""
#: The public methods of those classes.
METHODS = {
    "PollEngine": "add poll_once run stats sweep",
    "AdaptiveInterval": "next_interval",
    "Backoff": "delay",
    "BreakingScorer": "poll_hint score_links",
    "Cache": "discard get put stats",
    "Cooldowns": "failed remaining succeeded",
    "PollSpider": "start_request",
    "ProxyPool": "pick",
    "Cadence": "next_interval",
    "CircuitBreaker": "allow on_failure on_success",
    "JobsClient": "changes close content create delete events get health kinds list metrics pause"
    " reload_plugins results resume run runs update why",
    "LearnedRateLimiter": "acquire concurrency_for interval_for observe release",
    "PollResult": "failure",
    "RemoteServer": "get_feedsj get_findj get_getj get_historyj get_infoj get_linkj get_socialj",
    "RobotsCache": "get",
    "ScrapeResult": "to_dict",
    "ScrapeService": "discover feed scrape scrape_multi scrape_urls sitemap",
    "SignalAdvisor": "for_host",
    "SiteStore": "close flush get hosts put",
    "StrategyFeedback": "close is_penalized recommend record",
    "TokenBucket": "acquire try_acquire",
}


def python():
    paths = [f"ujin:{name}" for name in ujin.__all__]
    for name in poll.__all__:
        paths += [f"ujin.poll:{name}", f"{getattr(poll, name).__module__}:{name}"]
    paths += [f"ujin.{home}:{name}" for home, names in NAMES.items() for name in names.split()]
    paths += [f"{p}.{m}" for p in paths for m in METHODS.get(p.partition(":")[2], "").split()]
    for path in paths:
        try:
            thing = resolve_name(path)
        except (ImportError, AttributeError):
            continue  # so it is missed, with all else that is
        yield f"python {path}"
        # A pollable can be imported from three modules, and one list of its arguments will do.
        if not (path.startswith("ujin.poll") and path.partition(":")[2] in poll.__all__):
            yield from (f"python {path} {argument}" for argument in _arguments(thing))


def _arguments(thing):
    """Each required argument, and each other one that the manual shows, with its position."""
    if isinstance(thing, type) and issubclass(thing, BaseModel):
        return [f"{name}=" for name in thing.model_fields if name.upper() in CODE.upper()]
    try:
        parameters = inspect.signature(thing).parameters.values()
    except (TypeError, ValueError):
        return []
    return [
        f"{p.name}=" if p.kind is p.KEYWORD_ONLY else f"{at}:{p.name}"
        for at, p in enumerate(parameters)
        if p.name != "self" and p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
        if p.default is p.empty or p.name in SHOWN
    ]


def commands(command=None, path="ujin"):
    command = command or get_command(app)
    yield f"command {path}"
    for parameter in command.params:
        yield from (f"command {path} {flag}" for flag in parameter.opts if flag.startswith("-"))
    for name, child in getattr(command, "commands", {}).items():
        yield from commands(child, f"{path} {name}")


def routes():
    from ujin.engine.catalog import Catalog
    from ujin.web.jobs import jobs_app
    from ujin.web.poller import poller_app
    from ujin.web.scrape import scrape_app

    options = Options()
    jobs = Catalog(running.poller(MEMORY, options), files := JobFiles(options))
    targets = Catalog(running.poller(MEMORY, options), TargetsFile(None, options))
    apps = {"jobs-serve": jobs_app(jobs, files), "api": poller_app(targets)}
    for name, service in (apps | {"scrape-serve": scrape_app(targets.resources)}).items():
        for path, methods in service.openapi()["paths"].items():
            yield from (f"route {name} {method.upper()} {path}" for method in methods)
        sockets = (route for route in service.routes if "WebSocket" in type(route).__name__)
        yield from (f"route {name} WS {route.path}" for route in sockets)


def kinds():
    """Each own kind, with its role and its config's model."""
    for registry in (SOURCES, TRANSFORMS, SINKS):
        for name in filter(registry.is_own, registry.names()):
            yield registry.role, name, registry.get(name).Config


def variables():
    """Each model of settings."""
    for home in SETTINGS.split():
        yield resolve_name(f"ujin.{home}")


def surface():
    lines = {*python(), *commands(), *routes()}
    lines |= {
        f"spider {n}" for n in SpiderLoader(Settings({"SPIDER_MODULES": "ujin.spiders"})).list()
    }
    for role, name, model in kinds():
        lines |= {f"{role} {name}", *(f"{role} {name} {key}" for key in model.model_fields)}
    aliases = (field.alias for model in variables() for field in model.model_fields.values())
    return lines | {f"setting {alias}" for alias in aliases if alias}


if __name__ == "__main__":
    # It only ever adds.
    pinned = PINS.read_text().splitlines() if PINS.exists() else []
    PINS.write_text("".join(f"{line}\n" for line in sorted({*pinned, *surface()})))
