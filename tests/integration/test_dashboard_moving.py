"""Setting up a destination, importing, exporting and backing up, in real Chromium."""

import io
import sqlite3
import zipfile
from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.dashboard import dashboard
from tests.support import DATA, Site, feed, part, until


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Site() as site:
        folder = tmp_path_factory.mktemp("dashboard")
        with dashboard(folder, site, UJIN_ADMIN_TOKEN="the-admin-token") as opened:
            yield opened


@pytest.fixture
def ui(shared):
    for one in shared.service.get("/jobs"):
        shared.service("DELETE", f"/jobs/{one['id']}")
    return shared


def upload(page, name, body):
    page.goto("/ui/import")
    content = body.encode() if isinstance(body, str) else body
    page.get_by_label("File").set_input_files({"name": name, "mimeType": "", "buffer": content})
    page.get_by_role("button", name="Preview").click()


def backup_for(site):
    """changedetection.io's backup, for this site, and larger than any other request may be."""
    copy = io.BytesIO()
    with (
        zipfile.ZipFile(DATA / "changedetection-backup.zip") as old,
        zipfile.ZipFile(copy, "w") as new,
    ):
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"http://127.0.0.1:8000", site.url.encode()))
        new.writestr("last-screenshot.png", bytes(2 << 20))
    return copy.getvalue()


def test_from_a_backup_of_changedetection_to_a_digest_on_a_phone(ui):
    ui.site["*"] = "<div id=terms>Fee: 5</div>"
    with ui.tab(timezone_id="Asia/Tokyo") as page:
        page.goto("/ui/destinations")
        page.get_by_label("Name", exact=True).fill("Phone")
        page.get_by_label("Topic").fill(ui.site("/my-topic"))
        expect(page.get_by_label("Mail server")).to_be_hidden()
        page.get_by_label("A digest each day").check()
        expect(page.get_by_label("In the time zone")).to_have_value("Asia/Tokyo")
        page.get_by_role("button", name="Send a test").click()
        expect(page.locator("#verdict")).to_contain_text("The test was delivered.")
        assert ui.site.hits[-1].json()["topic"] == "my-topic"
        page.get_by_role("button", name="Save").click()
        expect(page.locator("tbody tr")).to_contain_text("a digest at 08:00")

        upload(page, "backup.zip", backup_for(ui.site))
        expect(page.locator("tbody tr")).to_have_count(5)
        assert not ui.service.get("/jobs")
        page.get_by_label("Phone").check()
        page.get_by_role("button", name="Import 5 watches").click()
        expect(page.locator("#outcome")).to_contain_text("Imported 5 watches.")
        upload(page, "backup.zip", backup_for(ui.site))
        expect(page.locator(".head")).to_contain_text("0 new watches · 5 already here")
    [terms] = ui.service.get("/jobs?tag=legal")
    spec = ui.service.get(f"/jobs/{terms['id']}")["spec"]
    assert (spec["name"], spec["sinks"][-1]) == ("Terms", part("notify", to="Phone"))
    assert sum(not one["enabled"] for one in ui.service.get("/jobs")) == 1


def test_the_watch_form_offers_a_destination_that_was_set_up_meanwhile(ui):
    ui.site["/fees"] = "<title>Fees</title><p>Fee: 5"

    def sinks():
        [watch] = ui.service.get("/jobs")
        return ui.service.get(f"/jobs/{watch['id']}")["spec"]["sinks"]

    with ui.tab() as page:
        page.goto("/ui")
        page.get_by_label("Address").fill(ui.site("/fees"))
        page.get_by_role("button", name="Look at it").click()
        with page.expect_popup() as opened:
            page.get_by_role("link", name="phone, chat or e-mail").click()
        opened.value.get_by_label("Name", exact=True).fill("Desk")
        opened.value.get_by_label("Topic").fill(ui.site("/desk"))
        opened.value.get_by_role("button", name="Save").click()
        expect(opened.value.locator("tbody")).to_contain_text("Desk")
        page.evaluate("dispatchEvent(new Event('focus'))")  # a headless tab never loses it
        page.get_by_label("Desk").check()
        page.get_by_role("button", name="Start watching").click()
        page.get_by_role("link", name="Edit").click()
        assert part("notify", to="Desk") in sinks()
        expect(page.get_by_label("Desk")).to_be_checked()
        page.get_by_label("Desk").uncheck()
        page.get_by_role("button", name="Save").click()
        expect(page.get_by_role("link", name="Edit")).to_be_visible()
    assert part("notify", to="Desk") not in sinks()


def test_an_upload_has_only_a_caller_s_rights_and_says_what_is_lost(ui):
    jobs = (
        f"name: Disk\ncommand: touch ran\n---\nname: <b>Page</b>\nurl: {ui.site()}\nfilter: [ocr]"
    )
    with ui.tab() as page:
        upload(page, "urls.yaml", f"{jobs}\n---\nurl: {ui.site('/plain')}")
        expect(page.locator("#lost")).to_contain_text("callers may not run commands")
        expect(page.locator("#lost")).to_contain_text("<b>Page</b>")
        expect(page.locator("tbody")).not_to_contain_text("Disk")
        upload(page, "photo.png", b"\x89PNG\0\0")
        expect(page.locator("main [role=alert]")).to_contain_text("photo.png cannot be imported")


def test_the_feeds_of_an_opml_file_can_be_followed_and_exported_again(ui):
    ui.site["/feed"] = feed("Neap")
    opml = (
        f"<opml><body><outline type='rss' title='Tides' xmlUrl='{ui.site('/feed')}'/></body></opml>"
    )
    with ui.tab() as page:
        upload(page, "feeds.opml", opml)
        page.get_by_role("button", name="Follow them as articles").click()
        until(lambda: "Neap" in page.request.get("/ui/articles").text())
        assert ui.site("/feed") in page.request.get("/ui/export.opml").text()


def test_an_export_has_no_secret_and_can_be_imported(ui):
    hook = part("webhook", url=ui.site("/hook"), headers={"Authorization": "the-secret"})
    ui.watch("shop", hook, tags=["prices"], schedule={"cron": "0 8 * * *"})
    before = ui.service.get("/jobs/shop")["spec"]
    with ui.tab() as page:
        export = page.request.get("/ui/export.yaml").text()
        assert "the-secret" not in export
        ui.service("DELETE", "/jobs/shop")
        upload(page, "watches.yaml", export)
        expect(page.locator("#lost")).to_contain_text("give the secret itself")
        page.get_by_role("button", name="Import 1 watch").click()
        expect(page.locator("#outcome")).to_contain_text("Imported 1 watch.")
    after = ui.service.get(f"/jobs/{ui.service.get('/jobs')[0]['id']}")["spec"]
    keys = ("name", "source", "schedule", "tags", "enabled")
    assert [after[key] for key in keys] == [before[key] for key in keys]


def test_a_backup_stays_on_the_server_unless_the_admin_token_is_given(ui):
    ui.watch("shop")
    with ui.tab() as page:
        page.goto("/ui/import")
        page.get_by_role("button", name="Back up now").click()
        expect(page.locator("#outcome")).to_contain_text("backed up as")
        assert len([*ui.folder.glob("ujin-data/backups/*/*.db")]) == 1
        page.get_by_role("button", name="Download a backup").click()
        expect(page.locator("main")).to_contain_text("not the value of UJIN_ADMIN_TOKEN")
        page.goto("/ui/import")
        page.get_by_label("Admin token").fill("the-admin-token")
        with page.expect_download() as download:
            page.get_by_role("button", name="Download a backup").click()
        with closing(sqlite3.connect(download.value.path())) as db:
            assert db.execute("SELECT id FROM jobs WHERE spec NOTNULL").fetchall() == [("shop",)]
