"""A database with something of each feature in it, as a fixture for later releases to open.

`python -m tests.formats` writes that of today's format. Do it once, before the format is released.
"""

import gzip
import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from tests.support import DATA, Process, Reply, Service, Site, feed, job, part, ujin, until, write

#: Stored signatures are made of URLs, so the site is always here.
HOST, PORT = "127.0.33.1", 18333
DB = "--db=all.db"
VARIABLES = {"UJIN_ALLOW_LOOPBACK_TARGETS": "1", "UJIN_BROWSER_ENABLED": "0"}


def stock(site, price, *stories):
    site["/shop"] = f"<p class=product><b>Kettle</b> <i>€{price}</i>"
    site["/news"] = feed(*(f"<title>{s}</title><link>{site('/' + s)}</link>" for s in stories))
    tagged = Reply("Same", headers={"ETag": '"1"'})
    site["/tagged"] = lambda hit: Reply(status=304) if hit.headers["If-None-Match"] else tagged
    site["/docs/"] = "<title>Docs</title><p>About spring tides. <a href=a>More</a>"
    site["/docs/a"], site["/robots.txt"] = "<title>A</title><p>About neap tides.", "User-agent: *"


def write_files(site):
    hook = [part("webhook", url=site("/hook"), backoff_secs=0.1)]
    fields = {"name": "b", "price": {"selector": "i", "type": "price"}}
    shop = {"url": site("/shop"), "key": "shop", "item_selector": ".product", "fields": fields}
    targets = [
        {"list": shop | {"sinks": hook}},
        {"rss": {"url": site("/news"), "key": "news"}},
        {"http": {"url": site("/tagged"), "key": "tagged"}},
    ]
    write("targets.yaml", {"respect_robots": True, "targets": targets})


def crawl(site):
    return "crawl", site("/docs/"), "-o", "pages.jsonl", DB


def use_everything(site):
    write_files(site)
    site["/hook"] = Reply(status=503)
    for price in ("19.99", "17.49"):
        stock(site, price, "one", "two")
        ujin("sweep", "targets.yaml", DB, code=3)  # since the webhook is down
    with Process(("ujin", "jobs-serve", DB, "--port=0"), Path.cwd() / "serve.log") as process:
        service = Service(process)
        made = service.post("/jobs", job(part("site", url=site("/shop")), part("sqlite")))
        service.post(f"/jobs/{made['id']}/run")
        source = {"name": "Town", "url": site("/news"), "source_type": "rss", "tags": ["town"]}
        service.post("/watchlists/sources", source)
        service.post("/watchlists/jobs", {"name": "Morning"})
        service.post("/watchlists/jobs/1/run")
        service("PATCH", "/watchlists/items/1", {"reviewed": True})
        service.post("/watchlists/outputs", {"run_id": 1, "item_ids": [1]})
        service.stop()
    site["/docs/a"] = Reply(delay=60)
    with Process(("ujin", *crawl(site)), Path.cwd() / "crawl.log"):
        until(lambda: site.got("/docs/a") and Path("pages.jsonl").read_text())


def main():
    os.environ |= VARIABLES
    with tempfile.TemporaryDirectory() as folder, Site(HOST, port=PORT) as site:
        os.chdir(folder)
        use_everything(site)
        with closing(sqlite3.connect("all.db")) as db:
            db.execute("VACUUM INTO 'copy.db'")
            (version,) = db.execute("PRAGMA user_version").fetchone()
        with (DATA / "formats" / f"{version}.db.gz").open("xb") as file:
            file.write(gzip.compress(Path("copy.db").read_bytes()))


if __name__ == "__main__":
    main()
