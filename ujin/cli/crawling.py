"""The commands that crawl, and that search what crawls have stored."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from ujin.cli.output import err, inert, out
from ujin.cli.reports import AsJson, existing
from ujin.errors import ConfigError

JobsDb = Annotated[
    Path | None,
    typer.Option(metavar="PATH", help="The database. [default: UJIN_JOBS_DB, or ./ujin-jobs.db]"),
]


def _option(help: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, show_default=False)


def crawl(
    urls: Annotated[
        list[str], typer.Argument(metavar="URL...", help="Where to start, or files that list URLs.")
    ],
    output: Annotated[
        Path | None,
        _option(
            "A .jsonl file, or else a folder for Markdown. [default: stdout]",
            "--output",
            "-o",
            metavar="PATH",
        ),
    ] = None,
    method: Annotated[
        str | None,
        _option(
            "recursive, url_level, sitemap or individual. [default: recursive; sitemap for .xml]",
            "--method",
            "--scrape-method",
            metavar="HOW",
        ),
    ] = None,
    max_pages: Annotated[
        int | None, _option("The most to fetch. [default: 100]", metavar="N")
    ] = None,
    max_depth: Annotated[
        int | None, _option("Links from the start. [default: 3]", metavar="N")
    ] = None,
    url_level: Annotated[
        int | None, _option("The most steps in a page's path.", metavar="N")
    ] = None,
    strategy: Annotated[
        str | None,
        _option("breadth_first or best_first.", "--strategy", "--crawl-strategy", metavar="NAME"),
    ] = None,
    keywords: Annotated[
        str | None, _option("They raise a link's score, and tag each page.", metavar="A,B")
    ] = None,
    score_threshold: Annotated[
        float | None, _option("Skip the links that score less.", metavar="0..1")
    ] = None,
    include_external: Annotated[bool, _option("Leave the site.", "--include-external")] = False,
    allow_domain: Annotated[
        list[str] | None, _option("Keep to these. Repeatable.", metavar="NAME")
    ] = None,
    block_domain: Annotated[
        list[str] | None, _option("Keep out of these. Repeatable.", metavar="NAME")
    ] = None,
    include: Annotated[
        list[str] | None, _option("Follow only such URLs. Repeatable.", metavar="REGEX")
    ] = None,
    exclude: Annotated[
        list[str] | None, _option("Follow no such URL. Repeatable.", metavar="REGEX")
    ] = None,
    header: Annotated[list[str] | None, _option("Repeatable.", metavar="'NAME: VALUE'")] = None,
    cookie: Annotated[list[str] | None, _option("Repeatable.", metavar="NAME=VALUE")] = None,
    user_agent: Annotated[str | None, _option("In place of ujin's own.", metavar="TEXT")] = None,
    max_rps: Annotated[float | None, _option("The most requests a second.", metavar="N")] = None,
    no_robots: Annotated[
        bool, _option("Do not obey robots.txt or nofollow.", "--no-robots")
    ] = False,
    render: Annotated[str | None, _option("auto, http, obscura or browser.", metavar="HOW")] = None,
    summarize: Annotated[bool, _option("Have a model summarise each page.", "--summarize")] = False,
    api_name: Annotated[str | None, _option("Which model.", metavar="NAME")] = None,
    custom_prompt: Annotated[str | None, _option("What to ask it.", metavar="TEXT")] = None,
    mode: Annotated[
        str | None, _option("persist, or ephemeral to store nothing.", "--mode", metavar="MODE")
    ] = None,
    restart: Annotated[bool, _option("Do not resume an interrupted crawl.", "--restart")] = False,
    redis_url: Annotated[
        str | None, _option("Share the crawl with other machines.", metavar="URL")
    ] = None,
    crawl_id: Annotated[
        str | None, _option("Tells a shared crawl from an earlier one.", metavar="TEXT")
    ] = None,
    db: JobsDb = None,
) -> None:
    """Crawl a site, print each page as a line of JSON, and store it for `ujin search`.

    The same command resumes a crawl that was interrupted, and keeps a folder in step with its
    site. Exits with 3 if a start URL failed.

    \b
    Examples:
      ujin crawl https://example.com/docs/ --include /docs/ --max-pages 500 -o docs/
      ujin crawl https://example.com --strategy best_first --keywords tide,moon
      ujin crawl https://example.com/sitemap.xml --method sitemap -o pages.jsonl
    """
    from ujin.cli import crawl_output, running
    from ujin.crawl.spec import CrawlSpec, cookie_map
    from ujin.scrape.query import listed_urls

    options = running.start()
    if bad := [text for text in header or () if ":" not in text]:
        raise ConfigError(f"{len(bad)} --header is not of the form 'NAME: VALUE'")
    if not (urls := list(listed_urls(urls, options))):
        raise ConfigError("the file of URLs is empty")
    if restart and redis_url:
        raise ConfigError("to start a shared crawl afresh, give each node a new --crawl-id")
    if method is None and urls[0].lower().endswith((".xml", ".xml.gz")):
        method = "sitemap"
    spec = {
        "urls": urls,
        "scrape_method": method or (None if url_level is None else "url_level"),
        "max_pages": max_pages,
        "max_depth": max_depth,
        "url_level": url_level,
        "crawl_strategy": strategy,
        "keywords": keywords,
        "score_threshold": score_threshold,
        "include_external": include_external or None,
        "allowed_domains": ",".join(allow_domain or ()),
        "blocked_domains": ",".join(block_domain or ()),
        "include_patterns": include,
        "exclude_patterns": exclude,
        "headers": header and dict(text.split(":", 1) for text in header),
        "cookies": cookie and cookie_map(";".join(cookie)),
        "user_agent": user_agent,
        "max_rps": max_rps,
        "respect_robots": False if no_robots else None,
        "render": render,
        "summarize": summarize,
        "api_name": api_name,
        "custom_prompt": custom_prompt,
        "mode": mode,
        "redis_url": redis_url,
        "crawl_id": crawl_id,
    }
    code = crawl_output.run(
        CrawlSpec.parse(spec), db or options.jobs_db, options, output, resume=not restart
    )
    raise typer.Exit(code)


def search(
    words: Annotated[list[str], typer.Argument(metavar="QUERY...", help="What to look for.")],
    limit: Annotated[int, typer.Option(min=1, max=10_000, help="The most pages to show.")] = 10,
    db: JobsDb = None,
    as_json: AsJson = False,
) -> None:
    """Search the pages that crawls have stored.

    \b
    Examples:
      ujin search spring tide
      ujin search '"spring tide" OR neap -moon harb*' --json
    """
    from ujin.config.environment import Options
    from ujin.store import Database, Documents

    if flags := [word for word in words if word.startswith("--") or word == "-h"]:
        raise ConfigError(f"there is no option {flags[0]}; see `ujin search --help`")
    database = Database(existing(db or Options.load().jobs_db))
    rows = Documents(database).search(" ".join(words), limit)
    database.close()
    err.print(inert(f"ujin: {len(rows)} page(s) from {database.name}", "dim"))
    if as_json:
        print(json.dumps(rows, indent=2))
        return
    for row in rows:
        out.print(inert(row["title"] or row["url"], "bold"))
        out.print(inert(f"  {row['url']}", "dim"))
        out.print(inert(f"  {row['snippet']}"))


def share(
    prefix: Annotated[str, typer.Argument(metavar="PREFIX", help="How their URLs start.")],
    db: JobsDb = None,
) -> None:
    """Let the callers of a service read stored pages that are private.

    \b
    Examples:
      ujin share https://wiki.example.com/handbook/
      ujin share http                                  # all of them
    """
    from ujin.config.environment import Options
    from ujin.store import Database, Documents

    if not prefix.startswith("http"):
        raise ConfigError("the prefix should start with http")
    database = Database(existing(db or Options.load().jobs_db))
    count = Documents(database).share(prefix)
    database.close()
    out.print(inert(f"{count} private page(s) of {database.name} can be read by callers"))
