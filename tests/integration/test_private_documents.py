"""Which documents callers may read, and how much they may store."""

from contextlib import aclosing

import pytest

from tests.integration.test_crawl import crawl, page
from tests.integration.test_crawl_service import CRAWL, INGEST, TASKS
from tests.support import Reply, ujin, write
from tests.unit.test_private_documents import titles
from ujin.config.environment import Options
from ujin.crawl.opening import opened
from ujin.crawl.spec import CrawlSpec
from ujin.crawl.spider import run_crawl
from ujin.handlers import guard
from ujin.session import embedded
from ujin.session.resources import Resources
from ujin.store import Database


@pytest.fixture
def public(monkeypatch):
    """The address of `site` passes for a public one, and that of `other` does not."""
    monkeypatch.setattr(guard, "is_public", lambda address: str(address) == "127.0.0.1")


def for_members(hit):
    return page("Salaries" if hit.headers["Cookie"] else "Sign in")


@pytest.mark.parametrize(
    "how", ["plain", "headers", "cookies", "password", "token", "session", "rule", "host"]
)
async def test_only_what_anybody_could_fetch_is_for_callers(how, site, other, public, monkeypatch):
    site["*"] = other["*"] = page("Home", "/a")
    site["/a"] = other["/a"] = page("Inner")
    url = {
        "password": site().replace("//", "//ann:hunter22@"),
        "token": site("/?token=abcdef"),
        "session": site("/?PHPSESSID=abcdef"),
        "host": other(),
    }.get(how, site())
    if how == "rule":
        monkeypatch.setenv("PER_HOST_CONFIG_PATH", write("rules.yaml", {"hosts": {site.host: {}}}))
    await crawl(
        url, modes=["article"], **{how: {"a": "1"}} if how in ("headers", "cookies") else {}
    )
    assert titles(operator=True) == ["Home", "Inner"]
    assert titles() == titles(text="home OR inner") == (["Home", "Inner"] if how == "plain" else [])


async def test_a_crawl_is_private_from_its_first_private_request_on(site, public):
    site["/"] = page("Home", "/enter?token=abcdef")
    site["/enter?token=abcdef"] = Reply(status=302, headers={"Location": "/inner"})
    site["/inner"] = page("Inner")
    await crawl(site(), modes=["article"])
    assert (titles(), titles(operator=True)) == (["Home"], ["Home", "Inner"])


async def test_it_stays_private_when_resumed_with_no_login_but_not_when_run_anew(site, public):
    site["/"], site["/unlisted"] = page("Home", "/unlisted"), page("Unlisted")
    order = CrawlSpec.parse({"urls": [site()], "cookies": {"id": "1"}})
    async with embedded(Resources.learning("state.db", Options.load())) as session:
        with pytest.raises(InterruptedError):  # noqa: PT012
            async with opened(session, order, "test") as run, aclosing(run_crawl(run)) as visits:
                await anext(visits), await anext(visits)
                raise InterruptedError
    await crawl(site(), modes=["article"])
    assert (titles(), titles(operator=True)) == ([], ["Home", "Unlisted"])
    await crawl(site(), modes=["article"])
    assert titles() == ["Home", "Unlisted"]


def test_no_route_gives_or_overwrites_the_operators_copy(site, serve, loopback, monkeypatch):
    site["/"] = for_members
    rules = {"hosts": {site.host: {"cookies": {"id": "1"}, "extra_headers": {"X-Key": "k"}}}}
    monkeypatch.setenv("PER_HOST_CONFIG_PATH", write("rules.yaml", rules))
    ujin("crawl", site(), "--keywords=payroll", "-o", "pages.jsonl", "--db=state.db")
    service = serve("jobs-serve", "--db=state.db")
    assert service.get("/documents") == service.get("/documents?q=salaries") == []
    service.get("/documents/1", status=404)

    task = service.post(CRAWL, {"scrape_method": "individual", "url_input": site()})["task_id"]
    for found in (
        service.get(f"{TASKS}/progress/{task}")["results"],
        service.post(INGEST, {"urls": [site()]})["results"],
        service.get("/documents"),
    ):
        assert [row["title"] for row in found] == ["Sign in"]
    assert (found[0]["tags"], site.got("/")[-1].headers["X-Key"]) == ([], None)
    assert titles(operator=True) == ["Salaries"]
    with Database("state.db").writing() as db:  # as the upgrade may leave it
        db.execute("UPDATE frontier SET document = 1")
    progress = service.get(f"{TASKS}/progress/{task}")
    assert (progress["results"], "no longer stored" in progress["errors"][0]["error"]) == ([], True)
    service.stop()
