"""Imports run one way: a part may use the layers below it, and its own."""

import ast
import re
from collections import Counter

import pytest

from tests.support import ROOT

LAYERS = [
    "errors signals utils config",
    "adapt diff extract grading transforms trends",
    "store runtime registry addon settings",
    "fetch cache session proxy robots sources handlers client",
    "poll sinks fleet",
    "engine jobs scrape crawl watchlists incremental",
    "cli web mcp __main__ spiders middlewares pipelines",
]
RANK = {part: rank for rank, parts in enumerate(LAYERS) for part in parts.split()}
FOLDERS = ["spiders", "middlewares", "pipelines"]
FILES = sorted(
    path.relative_to(ROOT)
    for folder in ["ujin", *FOLDERS]
    for path in (ROOT / folder).rglob("*.py")
    # These two offer public names from higher layers, which they import on first use.
    if path not in (ROOT / "ujin/__init__.py", ROOT / "ujin/adapt/__init__.py")
)


def part_of(path):
    return path.with_suffix("").parts[1] if path.parts[0] == "ujin" else path.parts[0]


def imports(path):
    for node in ast.walk(ast.parse((ROOT / path).read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_run_one_way():
    faults = []
    for path in FILES:
        rank = RANK[part_of(path)]
        for name in imports(path):
            top, part, *_ = [*name.split("."), ""]
            upward = top == "ujin" and (RANK.get(part, 0) > rank or part in FOLDERS)
            impure = rank <= 1 and top in ("scrapy", "twisted", "aiohttp", "sqlite3")
            if upward or impure or top in FOLDERS:
                faults.append(f"{path} imports {name}")
    assert faults == []


@pytest.mark.parametrize(
    ("library", "home"), [("sqlite3", {"store", "cli"}), ("aiohttp", {"handlers"})]
)
def test_a_library_is_used_in_one_place(library, home):
    assert {part_of(p) for p in FILES if any(n.startswith(library) for n in imports(p))} == home


def test_scrapys_private_names_are_used_in_one_place():
    private = re.compile(r"(crawler|engine|scraper)\._\w|\.engine\.(scraper|downloader)")
    assert [str(p) for p in FILES if private.search((ROOT / p).read_text())] == [
        "ujin/runtime/internals.py"
    ]


def test_no_two_classes_have_one_name():
    bodies = (ast.parse((ROOT / path).read_text()).body for path in FILES)
    names = Counter(node.name for body in bodies for node in body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []
