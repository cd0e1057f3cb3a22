import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import DATA, make_engine, outcomes, watch, write
from tests.test_history import cli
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


URLWATCH = r"""
name: Shop
url: URL
ssl_no_verify: yes
max_tries: 3
diff_tool: wdiff
filter:
  - css: {selector: main, exclude: .ad}
  - html2text
  - grepi: (?i)visitors
  - re.sub: 'at \d+'
  - shellpipe: sort
---
name: Shop
navigate: https://a.test/app
filter: element-by-id:state,html2text:re
---
url: https://a.test/api
filter: [{jq: ".items[0].price"}]
---
command: X=local; echo ${X} ${Y:-none}
---
url: https://a.test/search
data: {q: kettle}
---
url: https://a.test/old
enabled: false
"""


async def test_urlwatch_jobs_do_what_they_did(site):
    imported = import_targets(URLWATCH.replace("URL", site()).replace("\n", "\r").encode())
    shop, app, api, command = jobs(imported)
    assert imported.lost == [
        "job 1 (Shop): the filter shellpipe is not carried over",
        "job 1 (Shop): diff_tool is not carried over",
        "job 5 is left out: it posts a form; a spider can, with FormRequest",
        "job 6 is left out: it is disabled",
    ]
    assert (shop.notify_failures, shop.pollable().config.verify_tls) == (3, False)
    assert (app.key, app.pollable().config.render, app.pollable().config.selectors) == (
        "Shop 2",
        True,
        ('[id="state"]',),
    )
    assert api.pollable().config.json_path == "items.0.price"
    page = "{0}<main><p>Price {1} at {0}<p class=ad>{0}<p>Visitors: {0}</main>".format
    results = await watch(site, shop.pollable(), page(1, 5), page(2, 5), page(2, 6))
    assert outcomes(results) == ["changed", "unchanged", "changed"]
    async with make_engine() as engine:
        assert (await engine.poll_once(engine.add(command.pollable()))).payload == "local none\n"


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
