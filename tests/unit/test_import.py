import io
import json
import zipfile
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from tests.integration.test_history import cli
from tests.support import DATA, write
from ujin.config.environment import Options
from ujin.errors import ConfigError
from ujin.jobs.importing import files, import_path, import_targets, queries
from ujin.jobs.targets import parse_targets


def jobs(imported):
    return parse_targets(imported.text(), "imported", Options()).jobs


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"]
)
def test_nested_opml(encoding):
    text = (DATA / "opml-nested.opml").read_text().replace("Town", "Café").replace(".xml", "?a&b")
    text = text.replace('encoding="UTF-8"', "") if encoding == "cp1252" else text
    imported = import_targets(text.replace("\n", "\r\n").encode(encoding))
    assert [(job.key, job.source.kind, job.url) for job in jobs(imported)] == [
        (key, "rss", f"https://example.com/{name}?a&b")
        for key, name in (("Café", "town"), ("Chess", "chess"), ("Birds", "birds"))
    ]
    assert [job.tags for job in jobs(imported)] == [(), ("Hobbies",), ("Hobbies", "Outdoors")]
    assert imported.lost == []


def test_a_list_of_urls():
    lines = "# mine\nexample.com/a\n\nhttps://a.test/feed/ News\nhttps://a.test/sitemap.xml\nftp://x\nexample.com/a"
    imported = import_targets(lines.encode())
    assert [(job.source.kind, job.key) for job in jobs(imported)] == [
        ("site", "https://example.com/a"),
        ("rss", "News"),
        ("sitemap", "https://a.test/sitemap.xml"),
    ]
    assert [loss.watch for loss in imported.lost] == ["line 6", "line 7"]


@given(st.lists(st.text("${}HOME:-1e. #'\"\\é\x85", max_size=10), min_size=1, max_size=3))
def test_whatever_the_text_it_stays_text(names):
    entries = [
        {"name": n, "url": f"http://a.test/{i}/${{HOME}}", "headers": {"A": "${HOME}"}}
        for i, n in enumerate(names)
    ]
    imported = import_targets(
        "\n---\n".join(f"url: {e.pop('url')}\n<<: {json.dumps(e)}" for e in entries).encode()
    )
    found = jobs(imported)
    assert [job.url for job in found] == [
        f"http://a.test/{i}/$%7BHOME}}" for i in range(len(names))
    ]
    assert all(job.pollable().config.headers == {"A": "${HOME}"} for job in found)
    assert [job.key for job in found] == [
        t["site"].get("key") or t["site"]["url"] for t in imported.targets
    ]


@pytest.mark.parametrize(
    ("body", "error"),
    [
        (b"", "no feed"),
        (b"<html>", "not OPML"),
        (b"PK\3\4\0\0", "zip is damaged"),
        (b"\x89PNG\r\n\x1a\n\0\0", "not text"),
        (b'{\n"a": [\n"span.price"\n]}', "JSON, but not"),
        (b'{"watching": {"a": {"url": "http://a.test"', "not valid JSON"),
        (b"Dear Ann,\nsee\nexample.com for more", "no format"),
        (b"url,name\nhttps://a.test/,A", "a table"),
        (b"report:\n  stdout: {enabled: true}", "urls.yaml beside it"),
        (b"url: a\n b: [", "line 2"),
    ],
)
def test_what_is_none_of_them(body, error):
    with pytest.raises(ConfigError, match=error):
        import_targets(body)


def test_the_command_replaces_no_file_unasked():
    printed = cli("import", DATA / "opml-nested.opml")
    assert Path("targets.yaml").read_text() == printed
    assert "a.test" in cli("import", write("urls.txt", "a.test"))
    with pytest.raises(ConfigError, match="--force"):
        cli("import", "urls.txt", "-o", "targets.yaml")
    assert Path("targets.yaml").read_text() == printed


BACKUP = DATA / "changedetection-backup.zip"


def zipped(members, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


def watching(*watches, requests=None, **application):
    """Import an older url-watches.json that has these watches."""
    listed = {str(n): {"url": f"http://a.test/{n}"} | watch for n, watch in enumerate(watches)}
    settings = {"requests": requests, "application": application}
    return import_targets(json.dumps({"watching": listed, "settings": settings}).encode())


def test_a_backup_reads_alike_as_a_zip_a_folder_and_a_zipped_folder():
    imported = import_targets(BACKUP.read_bytes(), BACKUP.name)
    found = {j.key: (j.source.kind, j.tags, j.schedule.base, j.enabled) for j in jobs(imported)}
    assert found == {
        "Terms": ("site", ("legal",), 6 * 3600, True),
        "News": ("site", ("daily", "town"), 3 * 3600, True),
        "Stock": ("api", ("town",), 3 * 3600, True),
        "Private": ("site", (), 3 * 3600, True),
        "Paused": ("site", (), 3 * 3600, False),
    }
    assert imported.lost == []
    with zipfile.ZipFile(BACKUP) as archive:
        archive.extractall("data")
        nested = zipped({f"a/data/{name}": archive.read(name) for name in archive.namelist()})
    paths = Path("data"), Path("data/changedetection.json")
    for other in (import_targets(nested), *(import_path(path, Options()) for path in paths)):
        assert sorted(map(str, other.targets)) == sorted(map(str, imported.targets))
    by_ids = import_path(Path("data/url-list-with-tags.txt"), Options())
    assert [job.key for job in jobs(by_ids)] == Path("data/url-list.txt").read_text().split()
    assert [loss.watch for loss in by_ids.lost] == ["line 1", "line 2", "line 3"]


def test_a_zip_has_limits(monkeypatch):
    store = json.dumps({"watching": {"a": {"url": "http://a.test/"}}})
    monkeypatch.setattr(files, "MAX_UNPACKED_BYTES", 1000)
    monkeypatch.setattr(files, "MAX_ZIP_MEMBERS", 3)
    assert import_targets(zipped({"url-watches.json": store, "a/shot.png": " " * 9999})).targets
    for body, error in (
        (zipped({"url-watches.json": store + " " * 1000}), "over 1000 bytes"),
        (zipped(dict.fromkeys("abcd", "")), "over 3 files"),
        (zipped({"../url-watches.json": store, "/url-watches.json": store}), "has neither"),
        (zipped({"url-watches.json": store}, zipfile.ZIP_BZIP2), "unusual compression"),
        (zipped({"url-watches.json": store})[:-30], "damaged"),
    ):
        with pytest.raises(ConfigError, match=error):
            import_targets(body)


def test_words_after_a_url_are_tags_if_they_look_like_it():
    found = jobs(import_targets(b"https://a.test/1 shops, last tag\nhttps://a.test/2 shops"))
    assert [job.tags for job in found] == [("shops", "last tag"), ("shops",)]


def test_notifications_go_where_they_went():
    tags = {
        "f": {"title": "fall", "notification_urls": ["json://fall.test"]},
        "a": {"title": "add", "notification_urls": ["json://add.test"]},
    }
    tags["a"] |= {"notification_group_mode": "add", "url_match_pattern": "*/[45]"}
    own = {"notification_urls": ["json://own.test", "post://x.test/secret-path"]}
    watches = {}, {"notification_muted": True}, {"tags": ["f"]}, own | {"tags": ["f"]}, own, {}, {}
    imported = watching(*watches, tags=tags, notification_urls=["json://all.test"])
    hosts = [
        {json.loads(sink.config)["urls"][0][7:-5] for sink in job.notice_sinks}
        for job in jobs(imported)
    ]
    assert hosts == [{"all"}, set(), {"fall"}, {"own"}, {"own", "add"}, {"add"}, {"all"}]
    assert imported.text().count("//all.test") == 1
    assert [*imported.tags] == ["add"]
    assert [loss.watch for loss in imported.lost] == ["http://a.test/3", "http://a.test/4"]
    assert "json://a" not in imported.text(mask_secrets=True)
    assert "secret-path" not in str(imported.lost)


def test_intervals_and_hours():
    night = {"enabled": True, "start_time": "22:30", "duration": {"hours": "4", "minutes": "00"}}
    week = {"enabled": True, "sunday": night, "monday": night | {"enabled": False}}
    own = {"time_between_check": {"minutes": 90}, "time_between_check_use_default": False}
    tag = {"title": "t", "time_between_check": {"days": 1}}
    imported = watching(
        own | {"time_schedule_limit": week},
        own | {"time_between_check_use_default": True},
        own | {"tags": ["t"]},
        requests={"time_between_check": {"weeks": 1}},
        tags={"t": tag | {"time_between_check_group_mode": "replace"}},
        scheduler_timezone_default="Europe/Berlin",
    )
    first, *_ = schedules = [job.schedule for job in jobs(imported)]
    assert [one.maximum for one in schedules] == [5400, 7 * 86400, 86400]
    assert first.active == ("sun 22:30-24:00", "mon 00:00-02:30")
    assert first.timezone == "Europe/Berlin"


def test_a_title_loses_its_control_characters():
    assert jobs(watching({"title": "\x1b[32mCafé\x1b[0m\nnews\0"}))[0].key == "Café news"


def test_the_oldest_watches_have_tag_names_and_one_filter():
    [job] = jobs(watching({"tag": "a, b", "css_filter": "span.price", "minutes_between_check": 5}))
    assert (job.tags, job.schedule.base) == (("a", "b"), 300)
    assert job.pollable().config.selectors == ("span.price",)


def test_what_is_lost_is_named_for_its_watch():
    imported = watching(
        {"title": "A", "include_filters": ["//p[matches(., 'x')]"], "ignore_status_codes": True},
        {"title": "B", "url": "http://a.test/{% now 'utc' %}"},
        {"title": "C", "headers": ["a"]},
        {"title": "D", "include_filters": ["jq:.a | length"]},
    )
    assert [job.key for job in jobs(imported)] == ["A", "D"]
    assert sorted(loss.watch for loss in imported.lost) == ["A", "A", "B", "C", "D"]


@pytest.mark.parametrize(
    ("convert", "given", "expected"),
    [
        (queries.jq, ".", "$"),
        (queries.jq, '.a[0]."b c" | .d[]', '$.a[0]["b c"].d[*]'),
        (queries.jq, '.[] | select(.id == "x") | .n', '$[?@.id == "x"].n'),
        (queries.jq, ".a | [0]", None),
        (queries.jq, ".a, .b", None),
        (queries.loose_jsonpath, "a.b-c.[0]", '$.a["b-c"][0]'),
        (queries.loose_jsonpath, "$..@type", '$..["@type"]'),
        (queries.loose_jsonpath, "$.a[?(@.b='x=y' & @.c>1)]", "$.a[?(@.b=='x=y' && @.c>1)]"),
        (
            queries.xpath,
            "count(//a[@b='f(x)']/child::text())",
            "xpath:count(//a[@b='f(x)']/child::text())",
        ),
    ],
)
def test_queries_in_other_dialects(convert, given, expected):
    assert convert(given) == expected


def test_urlwatch_reporters_and_job_defaults():
    from apprise import Apprise

    token, hook = "123456789:" + "a" * 35, "https://hooks.slack.com/services/T1/B2/c3"
    smtp = {"host": "mx.test", "port": 587, "user": "me@a.test", "insecure_password": "p@ss/w:rd"}
    report = {
        "email": {"from": "me@a.test", "to": "b@a.test,c@a.test", "smtp": smtp},
        "telegram": {"bot_token": token, "chat_id": [1, -2]},
        "slack": {"webhook_url": hook},
        "discord": {"webhook_url": f"https://discord.com/api/webhooks/{'1' * 18}/{'a' * 64}"},
        "mattermost": {"webhook_url": "https://chat.test/hooks/abc123"},
        "pushover": {"app": "a" * 30, "user": "u" * 30, "priority": "lowest"},
        "pushbullet": {"api_key": "o.abcdef"},
        "prowl": {"api_key": "a" * 40},
        "ifttt": {"key": "abcdef", "event": "changed"},
        "gotify": {"server_url": "http://push.test/", "token": "abcdef"},
        "matrix": {
            "homeserver": "https://m.test",
            "access_token": "abcdef",
            "room_id": "!r:m.test",
        },
        "mailgun": {
            "domain": "a.test",
            "api_key": "abcdef",
            "from_mail": "m@a.test",
            "to": "b@a.test",
        },
        "shell": {"command": ["cat"]},
    }
    report = {name: keys | {"enabled": True} for name, keys in report.items()} | {"xmpp": {}}
    defaults = {"all": {"max_tries": 2, "filter": ["html2text"]}, "url": {"max_tries": 4}}
    write(
        "urlwatch.yaml",
        yaml.safe_dump({"report": report, "job_defaults": defaults}, sort_keys=False),
    )
    write("urls.yaml", "url: http://a.test/\n---\ncommand: date\nfilter: [sort]\ntags: [x]")
    imported = import_path(Path("urls.yaml"), Options())
    page, command = jobs(imported)
    assert (page.notify_failures, command.notify_failures, command.tags) == (4, 2, ("x",))
    assert [j.pollable().config.filters[0].name for j in (page, command)] == ["strip_tags", "sort"]
    assert [loss.what.split()[2] for loss in imported.lost] == ["shell"]
    mail, telegram, *others = (Apprise.instantiate(s["notify"]["urls"]) for s in imported.sinks[1:])
    assert (mail.smtp_host, mail.port, mail.user) == ("mx.test", 587, "me@a.test")
    assert (mail.password, mail.secure_mode) == ("p@ss/w:rd", "starttls")
    assert [address for _, address in mail.targets] == ["b@a.test", "c@a.test"]
    assert sorted(int(chat) for chat, _ in telegram.targets) == [-2, 1]
    assert len(others) == 10


def test_secrets_are_saved_but_not_printed():
    job = "url: http://me:hush1@a.test/\nheaders: {X-A: hush2}\ndata: {pin: hush3}"
    assert "hush" not in cli("import", write("urls.yaml", job))
    assert Path("targets.yaml").read_text().count("hush") == 3
    assert Path("targets.yaml").stat().st_mode & 0o077 == 0
