"""Converts lists of addresses: OPML, and text with a URL on each line."""

import re
from collections import Counter

from ujin.errors import Broken, ConfigError
from ujin.jobs.importing.result import Imported
from ujin.sources.opml import parse_opml

_FEED = re.compile(r"\.(?:rss|atom|rdf|xml)$|/(?:feeds?|rss|atom)(?:\.json)?(?:/|$)|[?&]feed=")
_BARE_HOST = re.compile(r"(?:[\w-]+\.)+[a-z]{2,}(?::\d+)?(?:[/?]\S*)?", re.IGNORECASE)
_HTTP = re.compile(r"(?:source:)?https?://", re.IGNORECASE)
_TABLE_HEAD = re.compile(r'(?:^|[,;])"?(?:url|link|address)"?(?:[,;]|$)', re.IGNORECASE)
# A backup of changedetection.io follows each URL with a Python list of the ids of its tags.
_TAG_IDS = re.compile(r"\[(?:'[^']*',? ?)*\]|\{\}")
_INVISIBLE = re.compile("[\ufeff\u200b\u2060]")


def from_opml(text: str) -> Imported:
    imported = Imported()
    try:
        outlines = parse_opml(text.encode("utf-8-sig"))
    except Broken:
        raise ConfigError("it is markup, but not OPML") from None
    if not text.rstrip().lower().endswith(("</opml>", "-->")):
        imported.lose(None, "the file is cut short, so its last feeds may be missing")
    for outline in outlines:
        kind, place = "rss" if outline.is_feed else "site", outline.title or outline.url
        imported.add(place, kind, {"url": outline.url}, outline.title, outline.folders)
    return imported


def from_lines(text: str, file_name: str) -> Imported | None:
    """Convert a list of URLs, or return None if most of its lines are something else."""
    rows = {}
    for number, line in enumerate(_INVISIBLE.sub("", text).splitlines(), 1):
        if (words := line.strip().strip('"').split(maxsplit=1)) and not words[0].startswith("#"):
            url = f"https://{words[0]}" if _BARE_HOST.fullmatch(words[0]) else words[0]
            rest = " ".join(words[1:])
            rows[number] = url, "" if rest.startswith("#") else rest
    first = next(iter(rows.values()), ("",))[0]
    if re.search("[,;]", first) and _TABLE_HEAD.search(first):
        raise ConfigError("it is a table; save its column of URLs alone, with one on each line")
    if 2 * sum(bool(_HTTP.match(url)) for url, _ in rows.values()) < len(rows):
        return None
    imported = Imported()
    labels = [rest for _, rest in rows.values() if rest and not _TAG_IDS.fullmatch(rest)]
    if has_tags := bool(labels) and ("tags" in file_name.lower() or _are_tags(labels)):
        imported.lose(None, "the words after each URL are read as tags, and not as a name")
    for number, (url, rest) in rows.items():
        if _TAG_IDS.fullmatch(rest):
            if "'" in rest:
                imported.lose(f"line {number}", "its tags have only ids here; import the whole zip")
            rest = ""
        config = {"url": url}
        if url.lower().startswith("source:"):
            config = {"url": url[len("source:") :], "compare": "html"}
        name, tags = (None, rest.split(",")) if has_tags else (rest, [])
        kind = "site" if "compare" in config else _kind_of(url)
        imported.add(f"line {number}", kind, config, name, tags)
    return imported


def _are_tags(labels: list[str]) -> bool:
    """Tell tags, as in changedetection.io's `URL tag1, tag2`, from names, which seldom repeat."""
    words = Counter(word.strip() for label in labels for word in label.split(","))
    repeated = sum(count for count in words.values() if count > 1)
    return 2 * repeated >= words.total() or 2 * sum("," in x for x in labels) >= len(labels)


def _kind_of(url: str) -> str:
    path = url.lower().partition("://")[2].partition("/")[2]
    if re.search(r"sitemap[\w.-]*\.xml(?:\.gz)?$", path):
        return "sitemap"
    return "rss" if _FEED.search(f"/{path}") else "site"
