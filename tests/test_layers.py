"""Imports run one way: a part may use the layers below it, and its own."""

import ast
import re

import pytest

from tests.support import ROOT

LAYERS = [
    "errors signals utils config",
    "adapt diff extract transforms trends",
    "store runtime registry addon settings",
    "fetch cache session proxy robots sources handlers client",
    "poll sinks fleet",
    "engine jobs scrape crawl watchlists",
    "cli web mcp __main__ spiders middlewares pipelines",
]
RANK = {part: rank for rank, parts in enumerate(LAYERS) for part in parts.split()}
FOLDERS = ["spiders", "middlewares", "pipelines"]
FILES = sorted(
    path.relative_to(ROOT)
    for folder in ["ujin", *FOLDERS]
    for path in (ROOT / folder).rglob("*.py")
    if path != ROOT / "ujin" / "__init__.py"  # the public names, imported lazily
)


def part_of(path):
    return path.with_suffix("").parts[1] if path.parts[0] == "ujin" else path.parts[0]


def imports(path):
    tree = ast.parse((ROOT / path).read_text())
    tree.body = [n for n in tree.body if not ast.unparse(n).startswith("if TYPE_CHECKING")]
    for node in ast.walk(tree):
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
