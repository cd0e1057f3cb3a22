import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.integration.test_history import cli
from tests.support import DATA, write
from ujin.config.environment import Options
from ujin.errors import ConfigError
from ujin.jobs.importing import import_targets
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
    assert imported.lost == ["targets have no folders, so these are gone: Hobbies, Outdoors"]


def test_a_list_of_urls():
    lines = "# mine\nexample.com/a\n\nhttps://a.test/feed/ News\nhttps://a.test/sitemap.xml\nftp://x\nexample.com/a"
    imported = import_targets(lines.encode())
    assert [(job.source.kind, job.key) for job in jobs(imported)] == [
        ("site", "https://example.com/a"),
        ("rss", "News"),
        ("sitemap", "https://a.test/sitemap.xml"),
    ]
    assert [line.partition(":")[0] for line in imported.lost] == [
        "line 6 is left out",
        "line 7 is left out",
    ]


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
        (b"PK\3\4\0\0", "not text"),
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
