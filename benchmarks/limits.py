"""Passes each limit of docs/safety.md at its default, in a ujin with capped memory and time.

It fails unless the refusal names the limit, and a service lives on after it.
"""

import gzip
import json
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from tests.support import Process, Reply, Service, Site, job, part, sitemap, write, write_targets

MEMORY_BYTES, SECONDS = 2 * 2**30, 60


def start(*args: object) -> Process:
    cap = partial(resource.setrlimit, resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    return Process(("ujin", *args), Path(f"{time.monotonic()}.log"), preexec_fn=cap)


def sweep(text: str | None = None, **target: object) -> str:
    file = write("targets.yaml", text) if text else write_targets(target)
    with start("sweep", file) as process:
        process.wait(SECONDS)
    return process.output


def fill(site: Site) -> None:
    zeros, packed = gzip.compress(bytes(2**24)) * 64, {"Content-Encoding": "gzip"}  # 1 GiB
    site["/bomb"], site["/bomb.xml.gz"] = Reply(zeros, headers=packed), Reply(zeros)
    site["/endless"] = lambda hit: Reply(b"a" * 2**20 for _ in range(4096))
    site["/loop"] = Reply(status=302, headers={"Location": "/loop"})
    site["/spans"] = "<table>" + "<tr><td colspan=1000 rowspan=1000>a" * 1000
    site["/letters"], site["/list"] = "a" * 99 + "b", [{"n": n} for n in range(30_000)]
    site["/many.xml"] = sitemap(*(f"/{n}" for n in range(500_001)))
    site["/wide.xml"] = sitemap(*(f"/{n}.xml" for n in range(1001)), root="sitemapindex")
    site["*"] = lambda hit: sitemap(f"{hit.path}x", root="sitemapindex")


def cases(site: Site, service: Service) -> Iterator[tuple[str, Callable[[], object]]]:
    def ask(path: str, **body: object) -> Callable[[], object]:
        return partial(service.ask, "POST", path, body)

    laughs = "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}*a{n}]\n" for n in range(12))
    blowup = [{"template": {"template": "{payload}" * 1000}}]
    yield "UJIN_MAX_REQUEST_BYTES", ask("/scrape", url="a" * 2**20)
    yield "UJIN_MAX_RESPONSE_BYTES", ask("/scrape", url=site("/endless"), mode="html")
    yield "UJIN_MAX_RESPONSE_BYTES", partial(sweep, http={"url": site("/bomb")})
    yield "UJIN_MAX_SITEMAP_BYTES", ask("/sitemap", url=site("/bomb.xml.gz"))
    yield "UJIN_MAX_SITEMAP_DEPTH", ask("/sitemap", url=site("/deep"))
    yield "UJIN_MAX_SITEMAP_ENTRIES", ask("/sitemap", url=site("/many.xml"))
    yield "UJIN_MAX_POLL_REQUESTS", ask("/sitemap", url=site("/wide.xml"))
    yield "UJIN_MAX_REDIRECTS", ask("/scrape", url=site("/loop"), mode="html")
    yield "UJIN_MAX_TABLE_CELLS", ask("/scrape", url=site("/spans"), mode="tables")
    yield "UJIN_MAX_CRAWL_PAGES", ask("/jobs", **job(part("crawl", url=site(), max_pages=10_001)))
    yield "UJIN_MAX_COMMAND_BYTES", partial(sweep, command={"argv": ["yes"]})
    yield "UJIN_MAX_CONFIG_BYTES", partial(sweep, f"a0: &a0 lol\n{laughs}")
    yield "UJIN_MAX_CONFIG_BYTES", partial(sweep, "#" * (64 * 2**20 + 1))
    yield "UJIN_MAX_CONFIG_DEPTH", partial(sweep, "targets: " + "[" * 10**5)
    yield (
        "UJIN_MAX_JOBS",
        partial(sweep, json.dumps({"targets": [{"http": {"url": site()}}] * 200_001})),
    )
    yield (
        "UJIN_MAX_TRANSFORM_BYTES",
        partial(sweep, api={"url": site("/list"), "transforms": blowup, "sinks": ["sqlite"]}),
    )
    yield (
        "UJIN_REGEX_TIMEOUT_SECS",
        partial(sweep, site={"url": site("/letters"), "ignore": "(a|aa)+$"}),
    )


def main() -> None:
    os.environ |= {"UJIN_ALLOW_LOOPBACK_TARGETS": "1", "UJIN_BROWSER_ENABLED": "0"}
    faults = []
    with tempfile.TemporaryDirectory() as folder, Site() as site:
        os.chdir(folder)
        fill(site)
        with start("jobs-serve", "--port=0") as process:
            for limit, attempt in cases(site, service := Service(process)):
                began = time.monotonic()
                said = str(attempt())
                print(f"{limit:28}{time.monotonic() - began:6.1f} s", flush=True)
                if limit not in said or "Traceback" in said or not service.get("/health")["ok"]:
                    faults.append(f"{limit}: {said[-500:]}")
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
