"""Which documents callers may read, and how much they may store."""

import sqlite3
from contextlib import aclosing, closing

import pytest

from tests.support import Reply, ujin, write
from tests.test_crawl import crawl, page
from tests.test_crawl_service import CRAWL, INGEST, TASKS
from ujin.config.environment import Options
from ujin.crawl.opening import opened
from ujin.crawl.spec import CrawlSpec
from ujin.crawl.spider import run_crawl
from ujin.errors import NotFound
from ujin.handlers import guard
from ujin.session import embedded
from ujin.session.resources import Resources
from ujin.store import Database, Documents, crawls
from ujin.store.crawls import CrawlStore, Frontier
from ujin.store.documents import Owner
from ujin.store.migrations import APPLICATION_ID, MIGRATIONS

CALLER, PUBLIC = Owner(operator=False, private=False), Owner(private=False)


@pytest.fixture
def public(monkeypatch):
    """The address of `site` passes for a public one, and that of `other` does not."""
    monkeypatch.setattr(guard, "is_public", lambda address: str(address) == "127.0.0.1")


def titles(database=None, text="", *, operator=False):
    found = Documents(database or Database("state.db"), operator=operator).search(text)
    return sorted(row["title"] for row in found)


def put(database, path, title, owner):
    document = {"url": f"http://a.test/{path}", "title": title, "content": f"{title} words"}
    Documents(database).put(document, [], owner)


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


def test_a_search_finds_one_copy_of_a_page():
    put(database := Database(), "a", "Ours", PUBLIC)
    put(database, "a", "Theirs", CALLER)
    put(database, "b", "Only theirs", CALLER)
    for text in ("", "words"):
        assert titles(database, text) == ["Only theirs", "Theirs"]
        assert titles(database, text, operator=True) == ["Only theirs", "Ours"]
    put(database, "a", "Newer", PUBLIC)
    assert titles(database) == ["Newer", "Only theirs"]


def test_the_operator_can_share_private_documents():
    for path in ("open/1", "open_2", "shut"):
        put(Database("state.db"), path, path, Owner())
    assert Documents(Database("state.db")).share("http://a.test/open_") == 1
    assert titles() == ["open_2"]


@pytest.mark.parametrize(("last_crawl", "readable"), [(2, ["theirs"]), (3, [])])
def test_an_upgrade_leaves_callers_only_what_is_surely_theirs(last_crawl, readable):
    """With a gap in the numbers of the crawls, a forgotten one may have written any document."""
    stored_by = {"theirs": [1], "both": [1, last_crawl], "ours": [last_crawl], "unknown": []}
    stored_by["followed"] = [1]
    with closing(sqlite3.connect("state.db")) as db, db:
        for step in MIGRATIONS[:3]:
            db.executescript(";".join(step))
        db.executescript(f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = 3")
        db.execute("INSERT INTO items (name, created_at, url) VALUES ('', 0, 'followed')")
        for row in ((1, "caller", False), (last_crawl, "operator", True)):
            db.execute("INSERT INTO crawls VALUES (?, ?, NULL, ?, 'completed', 0, NULL)", row)
        for number, (name, numbers) in enumerate(stored_by.items(), 1):
            db.execute(
                "INSERT INTO documents (id, key, url, title, tags, updated_at, content)"
                " VALUES (?, ?, ?, ?, '[]', 0, 'words')",
                (number, name, name, name),
            )
            db.execute("INSERT INTO chunks (rowid, text) VALUES (?, 'words')", [number << 20])
            db.executemany(
                "INSERT INTO frontier (crawl, key, url, depth, score, rank, document)"
                " VALUES (?, ?, '', 0, 0, 0, ?)",
                [(crawl, name, number) for crawl in numbers],
            )
    assert titles() == titles(text="words") == readable
    assert titles(text="words", operator=True) == sorted(stored_by)


def test_callers_oldest_documents_make_room_and_the_operators_never_do():
    database, caller = Database(), CALLER._replace(most_of_callers=2)
    put(database, "public", "public", PUBLIC)
    put(database, "private", "private", Owner())
    for name in ("one", "two", "one", "three"):
        put(database, name, name, caller)
    assert titles(database, operator=True) == ["one", "private", "public", "three"]
    with pytest.raises(NotFound):
        Documents(database).get(4)
    with database.reading() as db:
        assert db.execute("SELECT count(*) FROM chunks").fetchone() == (4,)


def test_callers_crawls_push_out_only_each_other(monkeypatch):
    monkeypatch.setattr(crawls, "KEPT_CRAWLS", 3)
    monkeypatch.setattr(crawls, "KEPT_INTERRUPTED", 1)
    store = CrawlStore(database := Database())

    def begin(name, operator=False):
        return Frontier(database, store.open(name, "{}", operator=operator).id)

    begin("ours", True).close("completed")
    begin("paused", True).close("interrupted", resumable=True)
    slow = begin("slow")
    for name in "abcd":
        begin(name).close("completed")
    for name in "ef":
        begin(name).close("interrupted", resumable=True)
    slow.close("completed")
    kept = {
        name: one.status
        for name in ("ours", "paused", "slow", *"abcdef")
        if (one := store.get(name))
    }
    assert kept == dict.fromkeys(["ours", "slow", "d"], "completed") | {
        "paused": "interrupted",
        "e": "failed",
        "f": "interrupted",
    }
