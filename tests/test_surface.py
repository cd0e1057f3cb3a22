"""What programs and people rely on: the public names, and the manual."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from textwrap import indent
from typing import get_args

from tests import reference, surface
from tests.support import ROOT, feed, read_lines, run, ujin, until, write
from ujin.scrape.query import Mode

README = (ROOT / "README.md").read_text()


def test_no_public_name_goes_and_none_comes_unnoticed():
    pinned, found = set(surface.PINS.read_text().splitlines()), surface.surface()
    assert pinned - found == set(), "programs rely on these"
    assert found - pinned == set(), "if these are meant to stay for good: make reference"


def test_the_pinned_python_names_are_those_that_the_manual_shows():
    paths = {line.split()[1] for line in surface.python()}
    assert {path for path in paths if re.split(r"[:.]", path)[-1] not in surface.SHOWN} == {
        f"ujin.extract:extract_{mode}" for mode in get_args(Mode)
    } - {"ujin.extract:extract_article", "ujin.extract:extract_combined"} | {"ujin:__version__"}
    shown = set(re.findall(r"(?<![\w/.-])ujin(?:\.\w+)+", surface.CODE))
    for module, names in re.findall(r"from (ujin[\w.]*) import (.+)", surface.CODE):
        shown |= {f"{module}.{name}" for name in names.split(", ")}
    pinned = {path.replace(":", ".") for path in paths} | {path.split(":")[0] for path in paths}
    spiders = {line.split()[1] for line in surface.surface() if line.startswith("spider ")}
    # These are a placeholder, the group of entry points, and a module of Scrapy settings.
    assert shown - pinned - spiders == {"ujin.KIND", "ujin.plugins", "ujin.settings"}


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


def examples(language, site, page="README.md"):
    """A page's, with a loopback site in place of each host."""
    blocks = re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.S)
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
    [spider], program = examples("python", site), examples("python", site, "docs/python.md")[0]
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


def test_the_tutorial_shows_what_its_commands_print(site):
    site["/"] = lambda hit: Path("shop/index.html").read_text()
    page = (ROOT / "docs/tutorial.md").read_text().replace("http://127.0.0.1:8000", site.url)
    path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    output, checked = "", 0
    for language, block in re.findall(r"```(\w+)\n(.*?)```", page, re.S):
        if language == "yaml":
            write("targets.yaml", block)
        elif language == "sh":
            done = subprocess.run(
                block, shell=True, env=os.environ | path, capture_output=True, text=True
            )
            output = done.stdout + done.stderr
            assert "Traceback" not in output
        elif language == "console":
            assert block.strip() in output
            checked += 1
    assert (checked, len(read_lines("drops.jsonl"))) == (3, 1)
    assert "€19.99 → €21.50" in output


def test_the_manuals_fetch_example(site):
    site["/"] = "Hallo"
    code = next(b for b in examples("python", site, "docs/python.md") if "ujin.fetch" in b)
    write("program.py", f"import asyncio\nasync def f():\n{indent(code, ' ')}\nasyncio.run(f())")
    assert run("program").stdout.split() == ["200", site(), "text/html;", "charset=utf-8", "5"]
    assert site.hits[0].headers["Accept-Language"] == "de"
