"""A crawl as a folder of Markdown files, laid out as the site is."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from ujin.utils.values import json_line, short_hash

_DEEPEST, _LONGEST = 10, 60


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


def write_page(folder: Path, key: str, result: dict[str, Any], markdown: str) -> None:
    path = folder / path_of(key)
    # `/a` and `/a.html` would share a name.
    if path.exists() and f"url: {json_line(result['url'])}" not in path.read_text(
        "utf-8", "replace"
    ).split("\n", 2):
        path = path.with_stem(f"{path.stem}-{short_hash(key)[:8]}")
    facts = (
        f"{name}: {json_line(value)}\n"
        for name, value in result.items()
        if value is not None and name != "content"
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"---\n{''.join(facts)}---\n\n{markdown}\n", "utf-8", "replace")
