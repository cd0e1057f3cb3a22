"""What programs and people rely on: the public names, and the manual."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from textwrap import indent

from tests.support import ROOT, feed, read_lines, run, ujin, until, write
from tests.unit.test_surface import README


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
    assert ["Kettle: €19.99 → €17.49" in hit.json()["message"] for hit in other.hits] == [True]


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
