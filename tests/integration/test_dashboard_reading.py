"""The inbox, the overview, articles, the outbox, hosts and signing in, in real Chromium."""

import re
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from lxml import html
from playwright.sync_api import expect

from tests.dashboard import KEY, dashboard, tls_proxy
from tests.support import Reply, Site, feed, part, ujin, until, write
from ujin.store import Database
from ujin.store.watchlists import Watchlists

EVIL = "<img src=x onerror=alert(1)>"
#: A watch that is not paused, though it too is polled only when a test says so.
ENABLED = {"enabled": True, "schedule": {"cron": "0 0 1 1 *"}}


def shop(price, clock="10:00", menu="Home"):
    about = "<p>The kettle is made of steel, holds two litres, and boils them in four minutes."
    lines = f"<p>It costs {price} today.{about}<p>Our ticket of the day is {clock} for all."
    return f"<nav><a href=/>{menu}</a></nav><main><h1>Kettle</h1>{lines}</main>"


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dashboard")
    with Site() as site:
        site["/filed"] = shop(5)
        filed = {"url": site("/filed"), "key": "filed", "tags": ["file"], "base": "1d"}
        write(folder / "targets.yaml", {"rate": 1e4, "burst": 1000, "targets": [{"site": filed}]})
        with dashboard(folder, site, "targets.yaml", "--db=all.db") as opened:
            until(lambda: opened.service.get("/jobs/filed/changes"))
            yield opened


@pytest.fixture
def ui(shared):
    """The shared dashboard, without what earlier tests have stored."""
    for one in shared.service.get("/jobs"):
        if one["id"] != "filed":
            shared.service("DELETE", f"/jobs/{one['id']}")
    with (database := Database(shared.folder / "all.db")).writing() as db:
        for table in ("inbox", "outbox", "items", "sources", "briefings"):
            db.execute(f"DELETE FROM {table}")
    database.close()
    return shared


@pytest.fixture(scope="module")
def shared_tab(shared):
    with shared.tab() as page:
        yield page


@pytest.fixture
def page(ui, shared_tab):
    return shared_tab


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def confirm(page, scope, name):
    press(scope, f"{name}…")
    press(page.get_by_role("dialog"), name)


def said(page, text):
    expect(page.locator("#outcome")).to_contain_text(text)


def follow(page, url, text="You now follow"):
    page.get_by_label("Address to follow").fill(url)
    page.keyboard.press("Enter")
    said(page, text)


def add_source(ui, name, *entries):
    ui.site[f"/{name}"] = feed(*entries)
    source = {"name": name, "url": ui.site(f"/{name}"), "source_type": "rss"}
    ui.service.post("/watchlists/sources", source)


def test_the_inbox_has_the_net_change_and_marks_only_what_was_drawn(ui, page):
    ui.watch("kettle", name=EVIL)
    ui.watch("undone", kind="api")
    ui.watch("menu")
    ui.show("undone", *([{"id": 1, "price": price}] for price in (5, 6, 5)))
    ui.show("menu", shop(1), shop(1, menu="Start"))
    ui.show("kettle", shop(20), shop(18), shop(18, menu="Start"), shop(15, menu="Start"))
    page.goto("/ui/changes")
    expect(page.locator(".news h2:visible")).to_have_text([EVIL, "undone"])
    kettle = page.locator(".news", has_text=EVIL)
    expect(kettle.locator("del, ins")).to_have_text(["20", "15"])
    expect(page.locator(".news", has_text="undone")).to_contain_text("cancel out")
    expect(kettle.get_by_text("Minor, since")).to_be_hidden()
    kettle.get_by_text("1 minor change").click()
    expect(kettle.get_by_text("Minor, since")).to_be_visible()
    page.get_by_text("1 watch with only minor changes").click()
    expect(page.locator("#quiet h2")).to_have_text("menu")

    ui.show("kettle", shop(12, menu="Start"))
    press(page, "Mark all 2 as read")
    expect(page.locator("del, ins")).to_have_text(["15", "12"])
    press(page, "Undo")
    expect(kettle.locator("del, ins")).to_have_text(["20", "12"])
    page.get_by_role("link", name="Recent").click()
    expect(page.locator(".log .name")).to_have_text([EVIL] * 3 + ["undone"] * 2)


def test_an_empty_inbox_fills_by_itself_also_from_a_targets_file(ui, page):
    page.goto("/ui/changes?tag=file")
    expect(page.get_by_text("Nothing is unread")).to_be_visible()
    ui.watch("untagged")
    ui.show("untagged", shop(1), shop(2))
    ui.show("filed", shop(6))
    expect(page.locator("del, ins")).to_have_text(["5", "6"])
    page.get_by_role("link", name="This is noise").click()
    expect(page.get_by_text("It would have hidden 1 of 1")).to_be_visible()
    page.goto("/ui?tag=file")
    page.get_by_label("Select filed").check()
    press(page, "Mark read")
    expect(page.locator("tr.unread")).to_have_count(0)


def test_an_edit_of_the_address_keeps_what_is_unread_and_joins_no_two_pages(ui, page):
    ui.watch("moved", kind="api")
    ui.show("moved", {"price": 10}, {"price": 12})
    ui.watch("moved", source=part("api", url=ui.site("/elsewhere")))
    for price in (50, 45):
        ui.site["/elsewhere"] = {"price": price}
        ui.service.post("/jobs/moved/run")
    page.goto("/ui/changes")
    expect(page.locator("del, ins")).to_have_text(["10", "12", "50", "45"])


def test_noise_shows_what_its_rule_would_have_hidden(ui, page):
    ui.watch("noisy")
    ui.show("noisy", shop(9, "A1"), shop(9, "B22"), shop(8, "B22"), shop(8, "C333"))
    page.goto("/ui/changes")
    page.get_by_text("Each of the 3 changes").click()
    page.get_by_role("link", name="This is noise").first.click()
    expect(page.get_by_text("It would have hidden 2 of 3 past alerts")).to_be_visible()
    expect(page.locator("#hidden li")).to_contain_text(["C333", "B22"])
    assert ui.service.get("/jobs/noisy/dismissals") == []
    press(page, "Yes, it is noise")
    expect(page.locator("del, ins")).to_have_text(["9", "8"])
    press(page, "Undo")
    expect(page.get_by_text("Each of the 3 changes")).to_be_visible()
    assert ui.service.get("/jobs/noisy/dismissals") == []

    page.goto("/ui/changes/noise?job=noisy&version=4")
    press(page, "Yes, it is noise")
    said(page, "minor from now on")
    ui.show("noisy", shop(8, "D4444"))
    page.reload()
    expect(page.locator("#outcome")).to_be_empty()
    page.get_by_text("2 minor changes").click()
    page.get_by_role("link", name="What you have marked as noise").click()
    press(page, "Remove")
    said(page, "alerts again")
    assert ui.service.get("/jobs/noisy/dismissals") == []
    page.goto("/ui/changes/noise?job=noisy&version=1&said=Call+us&seal=0")
    expect(page.locator("main").get_by_role("alert")).to_contain_text("the first poll")
    expect(page.locator("#outcome")).to_be_empty()


def test_the_overview_filters_and_a_watch_that_cannot_deliver_is_unwell(ui, page):
    ui.site["/gone"] = Reply(status=410)
    ui.watch("mute", part("webhook", url=ui.site("/gone")), tags=["a & b"], **ENABLED)
    ui.watch("blind", **ENABLED)
    ui.watch("resting", tags=["a & b"])
    ui.show("mute", shop(1), shop(2))
    ui.show("blind", Reply(status=404))
    page.goto("/ui")
    mute, names = page.locator("tr", has_text="mute"), page.locator(".name")
    expect(mute.locator(".badge")).to_have_text("undelivered")
    expect(mute).to_contain_text(re.compile("1 alert not delivered to webhook: .*410"))
    tabs = page.get_by_label("Filters")
    for tab, wanted in {
        "Unread": ["mute"],
        "Paused": ["resting"],
        "Failing": ["blind", "mute"],
    }.items():
        tabs.get_by_role("link", name=tab).click()
        expect(names).to_have_text(wanted)
    page.get_by_label("Tag", exact=True).select_option("a & b")
    expect(names).to_have_text(["mute"])
    tabs.get_by_role("link", name="All").click()
    expect(names).to_have_text(["mute", "resting"])
    mute.get_by_role("link", name="unread").click()
    expect(page.locator("del, ins")).to_have_text(["1", "2"])


def test_bulk_actions(ui, page):
    def with_all(name):
        page.get_by_label("Select all on this page").check()
        press(page, name)

    def jobs(key):
        return [ui.service.get(f"/jobs/{name}")["spec"].get(key) for name in ("one", "two")]

    for name in ("one", "two"):
        ui.watch(name, **ENABLED)
        ui.show(name, shop(1), shop(2))
    page.goto("/ui")
    page.get_by_label("Select all on this page").check()
    ui.show("two", shop(3))
    press(page, "Mark read")
    expect(page.locator(".unread .name")).to_have_text(["two"])
    ui.site["/one"] = shop(4)
    with_all("Check now")
    expect(page.locator(".unread .name")).to_have_text(["one", "two"])
    with_all("Pause")
    expect(page.locator(".badge")).to_have_text(["paused"] * 3)
    page.get_by_label("Select all on this page").check()
    page.get_by_label("Tag to add or remove").fill("home")
    page.keyboard.press("Enter")
    said(page, "Tagged 2 watches. 1 watch from a file")
    assert [list(tags) for tags in jobs("tags")] == [["home"]] * 2
    expect(page.locator(".badge")).to_have_text(["paused"] * 3)
    with_all("Resume")
    said(page, "Resumed 3 watches")
    page.get_by_label("Select one").check()
    page.get_by_label("Tag to add or remove").fill("home")
    press(page, "Remove tag")
    expect(page.locator(".tag", has_text="home")).to_have_count(1)
    page.get_by_label("Select all on this page").check()
    confirm(page, page, "Delete")
    expect(page.locator(".name")).to_have_text(["filed"])


def test_the_inbox_and_bulk_actions_need_no_script(ui):
    ui.watch("plain")
    ui.show("plain", shop(1), shop(2))
    with ui.tab(java_script_enabled=False) as page:
        page.goto("/ui/changes")
        press(page, "Mark read")
        expect(page.locator(".news")).to_have_count(0)
        press(page, "Undo")
        expect(page.locator(".news")).to_have_count(1)
        page.goto("/ui")
        page.get_by_label("Select plain").check()
        confirm(page, page, "Delete")
        expect(page.locator(".name")).to_have_text(["filed"])


def test_articles_come_though_their_job_is_paused_and_the_pause_is_told(ui, page):
    ui.site["/a"], ui.site["/b"] = feed("Neap"), feed("Spring")
    page.goto("/ui/articles")
    follow(page, ui.site("/a"))
    [watchlist] = ui.service.get("/watchlists/jobs")
    ui.service.post(f"/jobs/{watchlist['job_id']}/pause")
    follow(page, ui.site("/b"))
    expect(page.locator(".item h2")).to_have_text(["Spring", "Neap"])
    expect(page.locator("#fetching")).to_contain_text("from 2 sources, since Articles is paused")
    ui.site["/a"] = feed("King", "Neap")
    press(page, "Fetch now")
    expect(page.locator(".item h2").first).to_have_text("King")
    assert not ui.service.get("/watchlists/jobs")[0]["active"]
    press(page, "Resume it")
    expect(page.locator("#fetching")).to_be_empty()
    assert [one["active"] for one in ui.service.get("/watchlists/jobs")] == [True]
    page.goto("/ui/changes")  # the watchlist's own changes are these articles
    expect(page.locator(".news")).to_have_count(0)


@pytest.mark.parametrize("keys", [{}, {"schedule_expr": "0 7 * * *", "active": False}])
def test_another_watchlist_with_no_scope_keeps_no_feed_from_being_fetched(ui, page, keys):
    ui.service.post("/watchlists/jobs", {"name": "Other"} | keys)
    ui.site["/a"] = feed("Neap")
    page.goto("/ui/articles")
    follow(page, ui.site("/a"))
    expect(page.locator(".item h2")).to_have_text(["Neap"])
    ours = ui.service.get("/watchlists/jobs")[1]
    assert (ours["name"], ours["active"], ours["schedule_expr"]) == (
        "Articles",
        True,
        "*/30 * * * *",
    )


def test_a_feed_that_is_followed_during_a_run_is_fetched_and_joins_it(ui, page):
    ui.site["/slow"], ui.site["/b"], go_on = feed("Neap"), feed("Spring"), []
    page.goto("/ui/articles")
    follow(page, ui.site("/slow"))
    ui.site["/slow"] = lambda hit: until(lambda: go_on) and feed("Neap")
    press(page, "Fetch now")
    until(lambda: ui.site.got("/slow")[2:])
    follow(page, ui.site("/b"))
    expect(page.locator(".item h2")).to_have_text(["Spring", "Neap"])
    go_on.append(True)
    run = until(lambda: (run := ui.service.get("/watchlists/runs")[0])["finished_at"] and run)
    assert run["stats"]["items_ingested"] == 2


def test_sources_from_the_terminal_are_fetched_listed_and_unfollowed(ui, page):
    ui.site["/a"] = feed("Neap")
    outlines = "".join(
        f"<outline type='rss' text='{name}' xmlUrl='{ui.site(path)}'/>"
        for name, path in (("Tides", "/a"), ("Lost", "/nothing"))
    )
    opml = write("feeds.opml", f"<opml><body>{outlines}</body></opml>")
    ujin("feeds", "--db", ui.folder / "all.db", "import", opml)
    page.goto("/ui/articles")
    expect(page.locator(".item h2")).to_have_text(["Neap"])
    said(page, "Fetched 1 source. 1 failed.")
    page.get_by_role("link", name="Manage").click()
    expect(page.locator("tbody tr")).to_contain_text(
        [re.compile("Lost.*404", re.DOTALL), "Articles"]
    )
    confirm(page, page.locator("tr", has_text="Tides"), "Unfollow")
    expect(page.locator(".name")).to_have_text(["Lost"])
    page.goto("/ui/articles")
    expect(page.locator(".item small")).to_contain_text("Tides ·")


def test_a_double_click_marks_one_and_an_emptied_page_gives_way(ui, page):
    def unread():
        return len(ui.service.get("/watchlists/items?reviewed=false&limit=200"))

    add_source(ui, "many", *(f"n{number}" for number in range(103)))
    page.goto("/ui/articles")
    expect(page.locator(".item")).to_have_count(50)
    for button, text, left in (("Mark read", "1 article", 102), ("Mark these as read", "50", 53)):
        page.get_by_role("button", name=button).first.hover()
        page.mouse.down(), page.mouse.up()
        said(page, text)
        page.mouse.down(click_count=2), page.mouse.up(click_count=2)
        expect(page.locator("[aria-busy]")).to_have_count(0)
        assert unread() == left
        press(page, "Undo")
        expect(page.locator("#outcome")).to_be_empty()
        assert unread() == 103
    page.goto("/ui/articles?page=3")
    press(page, "Mark these as read")
    expect(page.locator(".item")).to_have_count(50)
    expect(page.get_by_label("Pages")).to_contain_text("Page 2")

    # A failure is told where the reader is, far down the page.
    for answer, text in (
        (lambda r: r.abort(), "not answering"),
        (lambda r: r.fulfill(status=503), "503"),
    ):
        page.route("**/ui/articles*", answer, times=1)
        press(page.locator(".item").nth(20 + len(text)), "Bookmark")
        expect(page.locator("#failure")).to_contain_text(text)
        expect(page.locator("#failure")).to_be_in_viewport(ratio=1)


def test_a_feed_under_two_addresses_shows_each_article_once(ui, page):
    add_source(ui, "first", "Neap", "Spring")
    ui.site["/old"] = Reply(status=301, headers={"Location": "/first"})
    ui.site["/mirror"] = Reply(feed("Neap", "Spring").body.replace("https://", "http://www."))
    page.goto("/ui/articles")
    said(page, "Fetched 1 source")
    press(page.locator(".item", has_text="Neap"), "Mark read")
    said(page, "Marked")
    follow(page, ui.site("/old"), "You already follow “first”")
    follow(page, ui.site("/mirror"))
    expect(page.locator(".item h2")).to_have_text(["Spring"])
    page.get_by_role("link", name="All", exact=True).click()
    expect(page.locator(".item h2")).to_have_text(["Neap", "Spring"])


def test_a_feed_over_https_is_preferred_to_its_comments(ui, page, make_site):
    link = "<link rel=alternate type=application/rss+xml href={} title='{}'>"
    links = ("/comments/feed/", "Blog"), ("/post/feed/", "Flux des commentaires"), ("/rss", "Blog")
    blog = make_site(tls=ui.tls)
    blog["/"] = "".join(link.format(*one) for one in links)
    blog["/rss"], blog["*"] = feed("Neap"), feed("Nice post")
    page.goto("/ui/articles")
    follow(page, blog.url.removeprefix("https://"))
    expect(page.locator(".item h2")).to_have_text(["Neap"])
    assert [source["url"] for source in ui.service.get("/watchlists/sources")] == [blog("/rss")]


def test_a_future_date_does_not_stay_on_top(ui, page):
    future = "<title>Future</title><pubDate>Fri, 01 Jan 2099 10:00:00 GMT</pubDate>"
    add_source(ui, "dated", future)
    page.goto("/ui/articles")
    said(page, "Fetched")
    ui.site["/dated"] = feed(future, "Later")
    press(page, "Fetch now")
    expect(page.locator(".item h2")).to_have_text(["Later", "Future"])


def test_every_briefing_can_be_found(ui, page):
    database = Database(ui.folder / "all.db")
    for number in range(51):
        Watchlists(database).add_briefing(None, f"Week {number}", "md", [1], f"# {number}", 10**6)
    database.close()
    page.goto("/ui/articles")
    page.get_by_role("link", name="All briefings").click()
    page.get_by_role("link", name="Next").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Week 0").click()
    assert download.value.path().read_text() == "# 0"


def test_a_reader_whose_day_is_not_that_of_utc(ui):
    is_late = datetime.now(UTC).hour >= 11
    zone = "Pacific/Kiritimati" if is_late else "Etc/GMT+12"
    published = f"Tue, 10 Mar 2020 {'23' if is_late else '01'}:30:00 GMT"
    add_source(ui, "dated", f"<title>Neap</title><pubDate>{published}</pubDate>")
    ui.watch("kettle")
    ui.show("kettle", shop(1), shop(2))
    with ui.tab(timezone_id=zone, locale="en-GB") as page:
        page.goto("/ui/changes")
        at = datetime.fromtimestamp(ui.service.get("/changes")[0]["ts"], ZoneInfo(zone))
        expect(page.locator(".news time")).to_have_text(re.compile(f"^{at.day} .* {at:%H:%M}$"))
        page.goto("/ui/articles")
        said(page, "Fetched")
        press(page, "Queue")
        press(page, "Generate")
        with page.expect_download() as download:
            page.get_by_role("link", name="Briefing of").click()
        report = html.parse(download.value.path())
    made = datetime.fromtimestamp(
        ui.service.get("/watchlists/outputs")[0]["created_at"], ZoneInfo(zone)
    )
    assert report.findtext(".//h1") == f"Briefing of {made:%F}"
    assert report.findtext(".//small") == f"dated · 2020-03-{'11' if is_late else '09'}"


def test_the_outbox_says_why_each_event_waits_and_drops_a_parked_one(ui, page, other):
    other["/down"] = Reply(status=503, headers={"Retry-After": "3000"})
    other["/gone"] = Reply(status=410)
    ui.watch("long", part("webhook", url=other("/down")), kind="api")
    ui.watch("refused", part("webhook", url=other("/gone")), kind="api")
    ui.show("long", *({"price": price} for price in range(56)))
    ui.show("refused", *({"price": price} for price in range(4)))
    page.goto("/ui/outbox")
    rows = page.locator("tbody tr")
    expect(page.get_by_text("55 pending · 3 parked")).to_be_visible()
    expect(rows.first).to_contain_text(re.compile(r"0 → 1.*503.*in \d\dm", re.DOTALL))
    expect(rows.last).to_contain_text(re.compile(r"46 → 47.*Behind.*503.*in \d\dm", re.DOTALL))
    confirm(page, rows.filter(has_text="parked").first, "Drop")
    expect(page.get_by_text("55 pending · 2 parked")).to_be_visible()
    confirm(page, page, "Drop the parked")
    expect(page.get_by_text("55 pending · 0 parked")).to_be_visible()


def test_hosts_that_keep_us_out_and_the_next_poll_on_a_held_one(ui, page, make_site):
    replies = {
        "refusing": Reply(status=403),
        "failing": Reply(status=404),
        "cooling": Reply(status=429, headers={"Retry-After": "36000"}),
    }
    sites = {state: make_site(f"127.0.0.{n}") for n, state in enumerate(replies, 3)}
    for state, site in sites.items():
        site["*"] = replies[state]
        ui.watch(state, source=part("site", url=site()), **ENABLED)
        ui.service.post(f"/jobs/{state}/run")
    page.goto("/ui/hosts")
    for state, site in sites.items():
        expect(page.locator("tr", has_text=site.host).locator(".badge")).to_have_text(state)

    source = part("site", url=sites["cooling"]("/other"))
    ui.watch("held", source=source, enabled=True, schedule={"cron": "* * * * *"})
    page.goto("/ui?q=held")
    expect(page.locator("[data-label=Next]")).to_have_text("in 10h, host held")
    page.get_by_role("link", name="held", exact=True).click()
    expect(page.get_by_text("in 10h, host held")).to_be_visible()


def test_signing_in_behind_a_tls_proxy_and_after_signing_out_in_two_tabs(ui):
    def sign_in(tab):
        tab.get_by_label("API key").fill(KEY)
        press(tab, "Sign in")

    with (
        tls_proxy(ui.service.port, ui.tls) as url,
        ui.tab(base_url=url, ignore_https_errors=True) as first,
    ):
        first.goto("/ui/sources?q=a")
        sign_in(first)
        expect(first).to_have_url(f"{url}/ui/sources?q=a")
        [session] = [cookie for cookie in first.context.cookies() if "session" in cookie["name"]]
        assert (session["secure"], session["httpOnly"]) == (True, True)
        (second := first.context.new_page()).goto("/ui/briefings")
        for tab in (first, second):
            press(tab, "Sign out")
            expect(tab.locator("h1")).to_have_text("Sign in")
        for tab in (second, first):
            sign_in(tab)
            expect(tab.locator("h1")).to_have_text("Watches")
        press(first, "Sign out")
        expect(first.locator("h1")).to_have_text("Sign in")
        first.context.clear_cookies()  # as when the browser was closed, and restored this tab
        sign_in(first)
        expect(first.locator("main").get_by_role("alert")).to_contain_text("expired")
        sign_in(first)
        expect(first.locator("h1")).to_have_text("Watches")
