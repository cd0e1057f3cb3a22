"""`ujin feeds`: a reader for the terminal, over the sources and items that watchlists have too."""

import json
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperGroup

from ujin.cli.crawling import JobsDb
from ujin.cli.output import err, inert, out, table
from ujin.cli.reports import AsJson
from ujin.errors import ConfigError

if TYPE_CHECKING:
    from ujin.cli.library import FeedLibrary

#: The options of every command, with the number of values that each takes.
_COMMON = {"--db": 1, "--timeout": 1, "--remote-server": 1, "-v": 0, "--verbose": 0}
_STARTER_FEEDS = {
    "BBC News": "https://feeds.bbci.co.uk/news/rss.xml",
    "Hacker News": "https://news.ycombinator.com/rss",
    "LWN.net": "https://lwn.net/headlines/rss",
    "Scrapy releases": "https://github.com/scrapy/scrapy/releases.atom",
    "xkcd": "https://xkcd.com/atom.xml",
}


class _Group(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Take the common options after the command too, where people tend to put them."""
        common, rest, words = [], [], iter(args)
        for word in words:
            if word == "--":
                rest += [word, *words]
            elif (name := word.partition("=")[0]) in _COMMON:
                common += [word, *islice(words, _COMMON[name] * (name == word))]
            else:
                rest.append(word)
        return super().parse_args(ctx, common + rest)


app = typer.Typer(cls=_Group, no_args_is_help=True, rich_markup_mode=None)

Url = Annotated[str, typer.Argument(metavar="URL")]
Names = Annotated[
    list[str] | None, typer.Argument(metavar="[SOURCE]...", help="An id, a URL or a name.")
]
All = Annotated[bool, typer.Option("--all", help="Every one.")]
Ids = Annotated[list[int] | None, typer.Argument(metavar="[ID]...", help="The ids of entries.")]
Source = Annotated[
    str | None,
    typer.Option("--source", metavar="SOURCE", help="Those of one source: its id, URL or name."),
]
Limit = Annotated[int, typer.Option(min=1, max=10**9, help="The most to show.")]


@app.callback()
def feeds(
    ctx: typer.Context,
    db: JobsDb = None,
    timeout: Annotated[float, typer.Option(min=0.001, help="Seconds for each fetch.")] = 20,
    remote_server: Annotated[
        str | None, typer.Option(metavar="URL", help="Fetch through this `ujin scrape-serve`.")
    ] = None,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Show more.")] = False,
) -> None:
    """Follow feeds, and read them in the terminal.

    \b
    Examples:
      ujin feeds follow https://example.com
      ujin feeds refresh
      ujin feeds entries --unread
      ujin feeds search "title=tide"
    """
    from ujin.cli.library import FeedLibrary

    ctx.obj = ctx.with_resource(FeedLibrary(db, timeout, remote_server, verbose=verbose))


def _library(ctx: typer.Context) -> "FeedLibrary":
    library: FeedLibrary = ctx.obj
    return library


@app.command()
def follow(
    ctx: typer.Context,
    url: Url,
    name: Annotated[str | None, typer.Option(help="In place of its own title.")] = None,
    tag: Annotated[list[str] | None, typer.Option(help="Repeatable.")] = None,
    site: Annotated[bool, typer.Option("--site", help="Follow a page's headlines.")] = False,
) -> None:
    """Follow a feed, or the feed that a page has."""
    from ujin.watchlists.reader import source_at

    library, url = _library(ctx), url if "://" in url else f"https://{url}"
    known = library.sources.all()
    source = library.fetch(lambda backend: source_at(backend, url, as_site=site, known=known), url)
    library.follow([source._replace(name=name or source.name, tags=tuple(tag or ()))])


@app.command()
def unfollow(ctx: typer.Context, names: Names = None, every: All = False) -> None:
    """Stop following. The entries stay until `cleanup`."""
    for source in _library(ctx).named(names, every=every):
        _library(ctx).sources.delete(source)
        out.print(inert(f"unfollowed {source.name}"))


@app.command()
def enable(ctx: typer.Context, names: Names = None, every: All = False) -> None:
    """Refresh these sources again."""
    _library(ctx).switch(_library(ctx).named(names, every=every), active=True)


@app.command()
def disable(ctx: typer.Context, names: Names = None, every: All = False) -> None:
    """Keep these sources, but do not refresh them."""
    _library(ctx).switch(_library(ctx).named(names, every=every), active=False)


@app.command()
def sources(ctx: typer.Context, as_json: AsJson = False) -> None:
    """List the sources."""
    from ujin.config.secrets import secrets

    counts = _library(ctx).items.counts()
    rows = [
        source._asdict()
        | {"url": secrets.hide(source.url), "unread": counts.get(source.id, {}).get("unread", 0)}
        for source in _library(ctx).sources.all()
    ]
    if as_json:
        print(json.dumps(rows, indent=2))
        return
    cells = (
        [r["id"], r["unread"], r["name"], r["url"], r["error"] or "" if r["active"] else "disabled"]
        for r in rows
    )
    table(["id", "unread", "name", "url", "state"], cells)


@app.command()
def init(ctx: typer.Context) -> None:
    """Follow a few well-known feeds, to start with."""
    from ujin.store.sources import FollowedSource

    _library(ctx).follow([FollowedSource(name, url) for name, url in _STARTER_FEEDS.items()])


@app.command("import")
def import_(ctx: typer.Context, file: Annotated[Path, typer.Argument(readable=False)]) -> None:
    """Follow the feeds of an OPML file. Its folders become tags."""
    _library(ctx).import_opml(file)


@app.command()
def export(ctx: typer.Context, file: Annotated[Path | None, typer.Argument()] = None) -> None:
    """Write the sources as OPML, to a file or to stdout."""
    from ujin.sources.opml import Outline, write_opml

    outlines = [
        Outline(s.url, s.name, s.source_type == "rss", s.tags) for s in _library(ctx).sources.all()
    ]
    if file is None:
        typer.echo(write_opml(outlines), nl=False)
    else:
        _write(file, write_opml(outlines))


@app.command()
def refresh(
    ctx: typer.Context,
    force: Annotated[bool, typer.Option("--force", help="Those that are not due too.")] = False,
    source: Source = None,
) -> None:
    """Fetch the sources that are due, at the pace learned for each. Exits with 3 if one failed."""
    from ujin.watchlists.following import map_concurrently

    library = _library(ctx)
    wanted = (
        library.named([source]) if source else [one for one in library.sources.all() if one.active]
    )
    last_id = library.items.last_id()
    results = library.fetch(
        lambda backend: map_concurrently(wanted, lambda one: backend.refresh(one, if_due=not force))
    )
    counts, total = library.items.counts(last_id), 0
    for followed, error, fetched in results:
        total += (new := counts.get(followed.id, {}).get("entries", 0))
        if error or new or (library.verbose and fetched):
            out.print(inert(f"{followed.name}: {error or f'{new} new'}", "red" if error else ""))
    early = sum(not result.fetched for result in results)
    rest = f"; {early} not due yet, which --force fetches" if early else ""
    out.print(f"{total} new from {len(results) - early} source(s){rest}")
    if any(result.error for result in results):
        raise typer.Exit(3)


@app.command()
def entries(
    ctx: typer.Context,
    ids: Ids = None,
    source: Source = None,
    unread: Annotated[bool, typer.Option("--unread", help="Only those.")] = False,
    limit: Limit = 50,
    as_json: AsJson = False,
) -> None:
    """List entries, the newest first; or show those with these ids in full."""
    rows = _library(ctx).entries(ids, source, {"reviewed": False if unread else None}, limit=limit)
    _show(rows, as_json=as_json, whole=bool(ids) or _library(ctx).verbose)


@app.command()
def add(ctx: typer.Context, url: Url) -> None:
    """Keep one page as an entry, with a bookmark."""
    item = _library(ctx).add(url if "://" in url else f"https://{url}")
    _show([item], as_json=False, whole=False)


@app.command()
def mark_read(
    ctx: typer.Context,
    ids: Ids = None,
    source: Source = None,
    every: All = False,
    unread: Annotated[bool, typer.Option("--unread", help="The opposite.")] = False,
) -> None:
    """Mark entries as read."""
    count = _library(ctx).mark(ids, source, {"reviewed": not unread}, every=every)
    out.print(f"{count} marked as {'unread' if unread else 'read'}")


@app.command()
def bookmark(ctx: typer.Context, ids: Ids = None, source: Source = None) -> None:
    """Bookmark entries."""
    out.print(f"{_library(ctx).mark(ids, source, {'bookmarked': True})} bookmarked")


@app.command()
def unbookmark(ctx: typer.Context, ids: Ids = None, source: Source = None) -> None:
    """Take the bookmark off entries."""
    out.print(f"{_library(ctx).mark(ids, source, {'bookmarked': False})} no longer bookmarked")


@app.command()
def bookmarks(ctx: typer.Context, source: Source = None, as_json: AsJson = False) -> None:
    """List the bookmarked entries."""
    rows = _library(ctx).entries(None, source, {"bookmarked": True})
    _show(rows, as_json=as_json, whole=_library(ctx).verbose)


@app.command()
def search(
    ctx: typer.Context,
    query: Annotated[list[str], typer.Argument(metavar="QUERY")],
    source: Source = None,
    limit: Limit = 50,
    as_json: AsJson = False,
) -> None:
    """Find entries by words, or as in "title=tide & author==Ann"."""
    from ujin.watchlists.search import matches_of

    rows = _library(ctx).entries(None, source, {}, matches_of(" ".join(query)), limit)
    _show(rows, as_json=as_json, whole=_library(ctx).verbose)


@app.command()
def html(ctx: typer.Context, folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Write the entries as static pages."""
    for name, text in _library(ctx).pages():
        _write(folder / name, text.encode())
    out.print(inert(f"wrote {folder / 'index.html'}"))


@app.command()
def stats(ctx: typer.Context, as_json: AsJson = False) -> None:
    """Count sources and entries."""
    followed, counts = _library(ctx).sources.all(), _library(ctx).items.counts()
    totals = {"sources": len(followed), "disabled": sum(not source.active for source in followed)}
    totals["failing"] = sum(bool(source.error) for source in followed)
    totals |= {
        key: sum(row[key] for row in counts.values()) for key in ("entries", "unread", "bookmarks")
    }
    print(json.dumps(totals) if as_json else "\n".join(f"{k:<10}{n}" for k, n in totals.items()))


@app.command()
def cleanup(ctx: typer.Context) -> None:
    """Drop the entries of sources that are no longer followed, unless bookmarked or queued."""
    out.print(f"{_library(ctx).items.drop_orphans()} dropped")


def _show(rows: Sequence[dict[str, Any]], *, as_json: bool, whole: bool) -> None:
    if as_json:
        print(json.dumps(rows, indent=2))
        return
    for item in rows:
        marks = (" " if item["reviewed"] else "N") + ("*" if item["bookmarked"] else " ")
        title = item["title"] or (item["summary"] or "(no title)")[:80]
        out.print(inert(f"{item['id']:>5} {marks} {title}", "" if item["reviewed"] else "bold"))
        byline = item["source"], item["author"], (item["published"] or "")[:10], item["url"]
        out.print(inert(f"{'':9}{'  '.join(filter(None, byline))}", "dim"))
        for line in (item["summary"] or "").splitlines() if whole else ():
            out.print(inert(f"{'':9}{line}"))
    if not rows:
        err.print("ujin: no entries", style="dim")


def _write(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise ConfigError(f"cannot write {path}: {error.strerror}") from None
