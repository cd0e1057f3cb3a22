"""What programs and people rely on: the public names, and the manual."""

import os
import re
import shlex
from pathlib import Path

from tests import reference, surface
from tests.support import ROOT, feed, read_lines, run, ujin, until, write

README = (ROOT / "README.md").read_text()


def test_no_public_name_goes_and_none_comes_unnoticed():
    pinned, found = set(surface.PINS.read_text().splitlines()), surface.surface()
    assert pinned - found == set(), "programs rely on these"
    assert found - pinned == set(), "if these are meant to stay for good: make reference"


def test_the_reference_is_that_of_the_models():
    assert reference.PAGE.read_text() == reference.reference(), "run: make reference"


def test_each_link_of_the_manual_leads_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    pages, dead = [ROOT / "README.md", *ROOT.glob("docs/*.md")], []
    for page in pages:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                dead.append(f"{page.name}: {path}#{anchor}")
    assert dead == []
    assert [page.name for page in pages[1:] if f"(docs/{page.name})" not in README] == []


def examples(language, site):
    """The README's, with a loopback site in place of each host."""
    blocks = re.findall(rf"```{language}\n(.*?)```", README, re.S)
    return [re.sub(r"https://example\.com", site.url, block) for block in blocks]


def shop(site, price):
    site["*"] = (
        "<title>Shop</title><link rel=alternate type=application/rss+xml href=/feed.xml>"
        f"<h1>Spring tide sale</h1><p class=product><b>Kettle</b> <i class=price>€{price}</i>"
    )
    site["/feed.xml"] = feed(f"<title>A</title><link>{site('/a')}</link>")


def test_the_readmes_commands_and_files(site, other, spawn, monkeypatch):
    monkeypatch.setenv("EGRESS_ALLOWLIST", "127.0.0.0/8")
    shop(site, "19.99")
    other["*"] = "ok"
    [targets] = examples("yaml", site)
    write("targets.yaml", targets.replace("ntfy://my-topic", f"json://{other.url[7:]}"))
    write("scrapy.cfg", (ROOT / "scrapy.cfg").read_text())
    lines = (line for block in examples("sh", site) for line in block.splitlines())
    commands = [shlex.split(line, comments=True) for line in lines]
    # What is left out is run by CI itself, or needs the nodes of test_fleet.py.
    commands = [c for c in commands if c[0] in ("ujin", "scrapy") and c[1] not in ("fleet", "demo")]
    assert len(commands) > 8
    for command in commands:
        if command[1] in ("watch", "serve", "jobs-serve"):
            daemon = spawn(*command, *["--port=0"] * (command[1] == "jobs-serve"))
            daemon.wait_for("Ctrl-C stops")
            daemon.terminate()
            assert daemon.wait() == 0, daemon.output
        else:
            assert "Traceback" not in run(*command).stderr
    shop(site, "17.49")
    shown = re.search(r"```text\n.*?  (Kettle.*?)  \(", README)[1]
    assert shown in ujin("sweep", "targets.yaml").stdout
    assert [shown in hit.json()["message"] for hit in other.hits] == [True]


def test_the_readmes_python(site, spawn):
    shop(site, "19.99")
    spider, program = examples("python", site)
    write("prices.py", spider)
    for price in ("19.99", "17.49"):
        shop(site, price)
        run("scrapy", "runspider", "prices.py", "-O", "changes.jsonl")
    assert [item["diff"]["summary"] for item in read_lines("changes.jsonl")] == [
        "Kettle: price €19.99 → €17.49"
    ]
    engine = spawn(
        Path(write("program.py", program)).stem, env=os.environ | {"PYTHONUNBUFFERED": "1"}
    )
    until(lambda: site("/a") in engine.output, engine.log)
