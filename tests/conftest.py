import gc
import os
import re
from contextlib import AsyncExitStack, ExitStack

import pytest
from hypothesis import HealthCheck, settings

from tests.support import Process, Service, Site, write
from ujin.scrape import ScrapeConfig, build_scrape_service

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=150,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Start with the longest tests, so that no worker is left to run them alone at the end."""
    longest = ("test_fleet.py", "test_faults.py", "test_install.py", "test_shared_crawl.py")
    items.sort(key=lambda item: item.path.name not in longest)
    # Otherwise each full collection would walk every module and test, which takes a second.
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    """Each test has a folder of its own, and none of the developer's settings."""
    monkeypatch.chdir(tmp_path)
    pattern = r"UJIN_|SCRAPPY_|SCRAPY_|SENTRY_|EGRESS_|PER_HOST_|LOG_LEVEL|\w*PROXY|\w*COLOR"
    pattern += r"|CACHE_|DISK_CACHE|BATCH_|HOST_COOLDOWN|BROWSER_POOL_|R2_|WEB_CRAWL_|WEB_SCRAPER_"
    pattern += r"|SEARCH_API|NITTER_|X_ALLOW_|BREAKING_|CORROBORATION_|TIER_W_"
    for name in list(os.environ):
        if re.match(pattern, name, re.IGNORECASE):
            monkeypatch.delenv(name)
    monkeypatch.setenv("OBSCURA_BIN", "no-obscura")


@pytest.fixture
def make_site():
    with ExitStack() as stack:
        yield lambda *args, **kwargs: stack.enter_context(Site(*args, **kwargs))


@pytest.fixture
def site(make_site):
    return make_site()


@pytest.fixture
def other(make_site):
    """A site on another host."""
    return make_site("127.0.0.2")


@pytest.fixture
def spawn(tmp_path_factory):
    """Start `python -m ARGS` in the background. It is killed when the test ends."""
    with ExitStack() as stack:

        def start(*args, **options):
            log = tmp_path_factory.mktemp("process") / "log"
            return stack.enter_context(Process(args, log, **options))

        yield start


@pytest.fixture
def serve(spawn):
    """Start a service on a free port. Keywords are added to its environment."""

    def start(*args, **variables):
        return Service(spawn("ujin", *args, "--port", 0, env=os.environ | variables))

    return start


@pytest.fixture
def loopback(monkeypatch):
    """Callers may use the test's sites."""
    monkeypatch.setenv("UJIN_ALLOW_LOOPBACK_TARGETS", "1")


@pytest.fixture
async def scraper():
    """Build a scrape service, by default with no browser. `rules` is its per-domain rules."""
    async with AsyncExitStack() as stack:

        async def build(rules=None, scorer=None, db=":memory:", **config):
            if rules is not None:
                config["per_host_config_path"] = write("rules.yaml", {"hosts": rules})
            service, _, close = await build_scrape_service(
                ScrapeConfig(**{"browser_enabled": False} | config), scorer=scorer, db=db
            )
            stack.push_async_callback(close)
            return service

        yield build
