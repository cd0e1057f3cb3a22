"""The Markdown files of a crawl, which are laid out as the site is."""

import itertools
import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from ujin.extract.urls import page_key
from ujin.utils.values import json_line, short_hash

_DEEPEST, _LONGEST = 10, 60
_FRONT_MATTER = re.compile(r'---\nurl: (".*")\n(?:\w+: .*\n)*?depth: \d+\n(?:\w+: .*\n)*---\n')
# Where a crawl came upon a page is no part of the page.
_POSITION = re.compile(r"^(?:depth|parent_url|score): .*\n", re.MULTILINE)


def path_of(key: str) -> Path:
    """One for each page, on a disk that ignores case too, and never outside the folder."""
    site, *steps = key.partition("?")[0].split("/")
    stems = [*steps[:-1], re.sub(r"\.html$", "", steps[-1])] if steps else ["index"]
    safe = [re.sub(r"[^\w.-]+|^\.|\.md$", "_", unquote(stem))[:_LONGEST] or "_" for stem in stems][
        :_DEEPEST
    ]
    is_plain = safe == stems and "?" not in key and key == key.lower() and steps != ["index"]
    mark = "" if is_plain else f"-{short_hash(key)[:8]}"
    return Path(re.sub(r"[^\w.-]|^\.", "_", site), *safe[:-1], f"{safe[-1]}{mark}.md")


def paths_for(key: str) -> Iterator[str]:
    """Yield the names that a page's file may have, since `/a` and `/a.html` want the same one."""
    path, mark = path_of(key), short_hash(key)[:8]
    yield path.as_posix()
    for number in itertools.chain([""], (f"-{n}" for n in itertools.count(2))):
        yield path.with_stem(f"{path.stem}-{mark}{number}").as_posix()


def file_text(facts: dict[str, Any], markdown: str) -> str:
    lines = (f"{name}: {json_line(value)}\n" for name, value in facts.items() if value is not None)
    return f"---\n{''.join(lines)}---\n\n{markdown}\n"


def checksum(text: str) -> str:
    """Return a hash of a file's text that stays the same while its page does."""
    head, end, body = re.sub(r"\r\n?", "\n", text).partition("\n---\n")
    return short_hash(_POSITION.sub("", f"{head}\n"), end, body)


class PageFile(NamedTuple):
    """A file that begins as ujin's files do."""

    url: str
    checksum: str

    def is_of(self, url: str) -> bool:
        return page_key(self.url) == page_key(url)


class Folder:
    """Reads, writes and deletes the files of pages. Paths are relative to `root`."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def has(self, path: str) -> bool:
        return os.path.lexists(self.root / path)

    def read(self, path: str) -> PageFile | None:
        """Return what a file says of itself, or None if it is not one that ujin wrote."""
        file = self.root / path
        with suppress(OSError, ValueError):
            if file.is_file() and not file.is_symlink():
                with file.open(encoding="utf-8-sig", errors="replace") as stream:
                    start = stream.read(len("---\nurl: "))
                    text = start + stream.read() if start == "---\nurl: " else ""
                if match := _FRONT_MATTER.match(text):
                    return PageFile(json.loads(match[1]), checksum(text))
        return None

    def pages_of(self, site: str) -> Iterator[str]:
        """Yield the path of each Markdown file in the folder of the site that has this key."""
        for file in (self.root / path_of(site).parts[0]).rglob("*.md"):
            yield file.relative_to(self.root).as_posix()

    def write(self, path: str, text: str) -> None:
        """Replace a file at once, so that no reader and no kill leaves half of it."""
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        draft = file.with_name(f".ujin-{short_hash(path)}.tmp")
        try:
            draft.write_text(text, "utf-8", "replace")
            with suppress(FileNotFoundError):
                shutil.copymode(file, draft)
            draft.replace(file)
        finally:
            draft.unlink(missing_ok=True)

    def delete(self, path: str) -> None:
        """Delete a file, and the folders that this leaves empty."""
        (self.root / path).unlink()
        with suppress(OSError):
            for parent in Path(path).parents[:-1]:
                (self.root / parent).rmdir()
