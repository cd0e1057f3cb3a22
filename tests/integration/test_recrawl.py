"""Crawling a site again: into a folder that is kept in step, and as the `crawl` kind."""

import json
import shutil
import zlib
from contextlib import aclosing, closing
from pathlib import Path

import pytest

from tests.support import Reply, make_engine, read_lines, sitemap, ujin, write
from ujin.config.environment import Options
from ujin.crawl.mirror import Mirror
from ujin.crawl.opening import opened
from ujin.crawl.source import CrawlPollable
from ujin.crawl.spec import CrawlSpec
from ujin.crawl.spider import run_crawl
from ujin.diff.phrases import phrases
from ujin.session import embedded
from ujin.session.resources import Resources
from ujin.store import Database, Documents, deltas
from ujin.store.baseline import Page, pack
from ujin.utils.values import short_hash

CHANGES = Path("out/.ujin/changes.jsonl")
SIGN_IN = "<title>Sign in</title><form><input type=password></form>"


class Manual:
    """A site whose pages have ETags. `pages` has each page's text, and then its links."""

    def __init__(self, site):
        self.site, self.downloads = site, []
        self.folder = Path("out", site.url.removeprefix("http://").replace(":", "_"))
        self.pages = {
            "/": ["Welcome", "/guide/a", "/b", "/c", "/d"],
            "/guide/a": ["Anchors", "/", "/b#knots", "/guide/deep"],
            "/guide/deep": ["Depths"],
            "/b": ["Buoys"],
            "/c": ["Charts"],
            "/d": ["Docks"],
        }
        site["*"] = self._reply

    def _reply(self, hit):
        if hit.path not in self.pages:
            return Reply(status=404)
        text, *links = self.pages[hit.path]
        if hit.headers["If-None-Match"] == (tag := f'"{short_hash(text, links)}"'):
            return Reply(status=304)
        self.downloads.append(hit.path)
        anchors = "".join(f"<p><a href='{link}'>on</a>" for link in links)
        return Reply(
            f"<title>{hit.path}</title><main><p>{text}{anchors}</main>", 200, {"ETag": tag}
        )

    async def crawl(self, start="/", stop_after=None, **keys):
        """Crawl into the folder, and take the list of changes."""
        self.downloads.clear()
        spec = CrawlSpec.parse({"urls": [self.site(start)], "render": "http"} | keys)
        async with (
            embedded(Resources.learning("state.db", Options.load())) as session,
            opened(session, spec, "test", ("article", "markdown")) as crawl,
        ):
            with closing(Mirror(Path("out"), crawl, session.resources.rules)) as mirror:
                await mirror.begin()
                async with aclosing(run_crawl(crawl)) as outcomes:
                    async for crawled in outcomes:
                        await mirror.note(crawled)
                        if crawled.url == self.site(stop_after or "/nowhere"):
                            raise InterruptedError
                await mirror.finish()
        return self.changes()

    def changes(self):
        rows = read_lines(CHANGES)
        CHANGES.unlink(missing_ok=True)
        return {str(Path("out", r["path"]).relative_to(self.folder)): r["change"] for r in rows}

    def files(self):
        """The identity of each file, which changes when it is written."""
        files = self.folder.rglob("*.md")
        return {
            str(f.relative_to(self.folder)): (f.stat().st_ino, f.stat().st_mtime_ns) for f in files
        }

    def text(self, name):
        return (self.folder / name).read_text()


@pytest.fixture
def manual(site, monkeypatch):
    monkeypatch.setenv("WEB_SCRAPER_RETRY_COUNT", "0")
    return Manual(site)


def found(words):
    return [row["title"] for row in Documents(Database("state.db")).search(words)]


def redirect(to, status=302):
    return Reply(status=status, headers={"Location": to})


def test_the_command_downloads_rewrites_and_lists_only_what_differs(manual, site):
    command = "crawl", site(), "-o", "out", "--db", "state.db"
    assert "6 added, 0 changed, 0 removed" in ujin(*command).stderr
    assert set(manual.changes().values()) == {"added"}
    assert "[on](../index.md)\n\n[on](../b.md#knots)\n\n[on](deep.md)" in manual.text("guide/a.md")
    before, manual.downloads = manual.files(), []
    manual.pages |= {"/c": ["Currents", "/e"], "/e": ["Ebb"]}
    del manual.pages["/guide/deep"]
    ujin(*command)
    assert manual.downloads == ["/c", "/e"]
    changes = manual.changes()
    assert changes == {
        "c.md": "changed",
        "e.md": "added",
        "guide/deep.md": "removed",
        "guide/a.md": "changed",  # its link to that page is absolute again
    }
    assert {name for name, _ in before.items() ^ manual.files().items()} == changes.keys()
    assert (found("depths"), found("currents"), found("buoys")) == ([], ["/c"], ["/b"])


async def test_a_new_way_to_a_page_or_new_bytes_are_no_change_and_a_lost_file_returns(manual, site):
    await manual.crawl()
    before, text = manual.files(), manual.text("guide/a.md")
    manual.pages["/"].append("/guide/deep")
    site["/d"] = "<title>/d</title><!-- 12:00 --><main><p>Docks</main>"
    (manual.folder / "guide/a.md").unlink()
    assert await manual.crawl() == {"index.md": "changed"}
    assert {name for name, _ in before.items() ^ manual.files().items()} == {
        "index.md",
        "guide/a.md",
    }
    assert manual.text("guide/a.md") == text


@pytest.mark.parametrize(
    ("replies", "keys"),
    [
        ({"/guide/a": Reply(status=500)}, {}),
        ({"/guide/a": Reply(status=403)}, {}),
        ({"/guide/a": Reply(b"\0\1", type="application/zip")}, {}),
        ({"/guide/a": redirect("/account"), "/b": redirect("/account")}, {}),
        ({"/guide/a": redirect("/login", 301)}, {}),
        ({"/": Reply(status=404)}, {}),
        ({"/": "<p>Back soon"}, {}),
        ({"/robots.txt": "User-agent: *\nDisallow: /guide/a"}, {"respect_robots": True}),
        ({}, {"max_pages": 2}),
        ({}, {"max_depth": 1}),
        ({}, {"include_patterns": "/b"}),
    ],
)
async def test_a_failed_or_cut_crawl_drops_nothing_that_is_there(manual, site, replies, keys):
    await manual.crawl(respect_robots=False)
    names = manual.files().keys()
    site.pages |= replies | {"/account": Reply(SIGN_IN, headers={"ETag": '"1"'})}
    for _ in range(2):
        changes = await manual.crawl(**{"respect_robots": False} | keys)
        assert "removed" not in changes.values()
    assert (names <= manual.files().keys(), found("depths")) == (True, ["/guide/deep"])


async def test_an_unlinked_page_goes_after_a_whole_crawl_and_otherwise_if_it_says_so(manual, site):
    await manual.crawl()
    manual.pages["/"] = ["Welcome", "/guide/a", "/b"]
    del manual.pages["/d"]
    site["/b"] = Reply(status=500)
    assert await manual.crawl() == {"index.md": "changed", "d.md": "removed"}
    del site.pages["/b"]
    assert await manual.crawl() == {"c.md": "removed"}


async def test_a_page_that_has_moved_takes_its_links_along(manual, site):
    await manual.crawl()
    site["/guide/deep"], manual.pages["/new"] = redirect("/new", 301), ["Depths"]
    changes = {"guide/deep.md": "removed", "new.md": "added", "guide/a.md": "changed"}
    assert await manual.crawl() == changes
    assert ("[on](../new.md)" in manual.text("guide/a.md"), found("depths")) == (True, ["/new"])
    assert (await manual.crawl(), manual.downloads) == ({}, [])


async def test_a_sitemap_that_fails_in_part_drops_nothing(manual, site):
    site["/map"] = sitemap("/1", "/2", root="sitemapindex")
    site["/1"], site["/2"] = sitemap("/b", "/c"), sitemap("/d")
    await manual.crawl("/map", scrape_method="sitemap")
    del site.pages["/2"]
    assert await manual.crawl("/map", scrape_method="sitemap") == {}
    site["/2"] = sitemap("/b")
    assert await manual.crawl("/map", scrape_method="sitemap") == {"d.md": "removed"}


async def test_files_that_ujin_did_not_write_or_that_were_edited_are_kept(manual):
    mine = [write(manual.folder / name, "Mine") for name in ("b.md", "guide/notes.md")]
    await manual.crawl()
    [page_b] = manual.folder.glob("b-*.md")
    assert f"[on]({page_b.name})" in manual.text("index.md")
    shutil.copy(manual.folder / "d.md", manual.folder / "copy.md")
    write(manual.folder / "c.md", manual.text("c.md") + "My remark\n")
    mine.append(write(manual.folder / "guide/a.md", "Mine"))
    manual.pages = {"/": ["Welcome", "/guide/a"], "/guide/a": ["Edited"]}
    changes = await manual.crawl()
    assert [changes[name] for name in (page_b.name, "c.md", "d.md")] == ["removed"] * 3
    assert [file.read_text() for file in mine] == ["Mine"] * 3
    assert ("My remark" in manual.text("c.md"), "Docks" in manual.text("copy.md")) == (True, True)
    assert (page_b.exists(), await manual.crawl()) == (False, {})


async def test_a_folder_with_no_state_is_taken_over(manual):
    await manual.crawl()
    shutil.rmtree("out/.ujin")
    before = manual.files()
    manual.pages["/"].remove("/d")
    del manual.pages["/d"]
    assert await manual.crawl() == {"index.md": "changed", "d.md": "removed"}
    assert {name for name, _ in before.items() ^ manual.files().items()} == {"index.md", "d.md"}


async def test_an_interrupted_crawl_loses_no_change(manual):
    await manual.crawl()
    manual.pages |= {"/": ["Edited", *manual.pages["/"][1:]], "/d": ["Edited"]}
    del manual.pages["/guide/deep"]
    with pytest.raises(InterruptedError):
        await manual.crawl(stop_after="/c")
    changes = dict.fromkeys(["index.md", "d.md", "guide/a.md"], "changed")
    assert await manual.crawl() == changes | {"guide/deep.md": "removed"}


async def test_the_folder_keeps_no_secret_of_the_start_url(manual, site):
    site["/?token=hunter2hunter2"] = Reply("<p>Home <a href=/b>b</a>", headers={"ETag": '"1"'})
    await manual.crawl("/?token=hunter2hunter2", headers={"X-Key": "hunter2hunter2"})
    with Database("out/.ujin/state.db").reading() as db:
        db.create_function("inflate", 1, lambda blob: blob and zlib.decompress(blob))
        rows = db.execute(
            "SELECT *, inflate(content), inflate(reading) FROM folder_pages"
        ).fetchall()
    assert (len(rows), "hunter2" in str(rows)) == (2, False)


async def test_the_kind_says_how_each_page_changed_and_downloads_only_those(manual, site):
    manual.pages["/b"] = ["Buoys<p>A mooring costs 5 euros.<p>Lights"]
    async with make_engine(db="state.db") as engine:
        target = engine.add(CrawlPollable(site()))
        await engine.poll_once(target)
        site["/b"] = Reply(status=500)
        assert (await engine.poll_once(target)).outcome == "unchanged"
        del site.pages["/b"]
        manual.pages["/b"], manual.downloads = ["Buoys<p>A mooring costs 9 euros.<p>Lights"], []
        result = await engine.poll_once(target)
    edit = {"old": "A mooring costs 5 euros.", "new": "A mooring costs 9 euros."}
    assert result.diff["changed"][0] == {"key": site("/b"), "field": "text"} | edit
    assert phrases(result.diff, result.payload, 9) == [f"/b: text {edit['old']} → {edit['new']}"]
    assert manual.downloads == ["/b"]
    with Database("state.db").reading() as db:
        kept = [*stored(db, "baselines"), *stored(db, "snapshots")]
    assert [len(version.pages) for version in kept] == [7, 1, 1]


def stored(db, table):
    for row in db.execute(f"SELECT {deltas.COLUMNS} FROM {table}").fetchall():
        yield deltas.decode(deltas.Stored(*row), deltas.load_keyframe(db, *row[2:]))


def as_another_version(db, rewrite, rule="other/"):
    """Rewrite the stored baseline's index and pages, as if other code had stored them."""
    with Database(db).writing() as connection:
        [baseline] = stored(connection, "baselines")
        first, *pages = baseline.pages
        index = json.loads(first.body)
        pages = rewrite(index, pages)
        blob = zlib.compress(pack([Page(json.dumps(index).encode()), *pages]))
        row = zlib.compress(baseline.payload_json), blob, None, None
        connection.execute(f"UPDATE baselines SET ({deltas.COLUMNS}) = (?, ?, ?, ?)", row)
        connection.execute("UPDATE targets SET rule = ?, fingerprint = 'other'", [rule])


async def poll(site):
    async with make_engine(db="state.db") as engine:
        return await engine.poll_once(engine.add(CrawlPollable(site())))


@pytest.mark.parametrize("edit", [None, "Currents"])
async def test_an_upgrade_that_reads_text_and_links_differently_hides_no_edit(manual, site, edit):
    def misread(index, pages):
        index["records"] = [r for r in index["records"] if r["url"] != site("/d")]
        index["records"].append({"url": site("/imagined"), "title": None, "fingerprint": ""})
        index["kept"][site("/imagined")] = index["kept"].pop(site("/d"))
        for record in index["records"]:
            record["title"] = record["fingerprint"] = index["kept"][record["url"]]["text"] = "Old"
        return pages

    await poll(site)
    as_another_version("state.db", misread)
    manual.pages["/c"] = [edit or "Charts"]
    result = await poll(site)
    summary = result.diff and result.diff["summary"]
    assert summary == (edit and "1 edited: /c (Charts → Currents)")


async def test_a_baseline_with_only_hashes_raises_no_alert_and_gains_its_pages(manual, site):
    manual.pages["/b"] = ["103 buoys"]
    await poll(site)
    as_another_version("state.db", lambda index, pages: index.pop("kept") and [], rule="0.2")
    manual.pages["/b"] = ["10<sup>3</sup> buoys"]  # which version 0.2 read as 103
    assert (await poll(site)).outcome == "unchanged"
    manual.pages["/c"] = ["Currents"]
    assert (await poll(site)).diff["summary"] == "1 edited: /c (Charts → Currents)"
