"""The successive versions of pages, for benchmarks to serve.

A folder of histories has a subfolder or a tar archive for each page. Its files are that page's
versions in UTF-8, in the order of their names.
"""

import random
import tarfile
from pathlib import Path
from typing import NamedTuple

#: The versions of each page that are used. A page with fewer is left out.
STEPS = 30


class History(NamedTuple):
    versions: list[bytes]
    content_type: str = "text/html; charset=utf-8"


def load(folder: str | None) -> list[History]:
    """Read the histories in a folder or, with none, make some up."""
    if not folder:
        print("These pages are made up. HISTORIES=FOLDER gives real ones.")
        return [History([page(400, n, step) for step in range(STEPS)]) for n in range(20)]
    found = map(_versions, sorted(Path(folder).iterdir()))
    histories = [History(versions[:STEPS]) for versions in found if len(versions) >= STEPS]
    if not histories:
        raise SystemExit(f"{folder} has no page with {STEPS} versions")
    return histories


def page(paragraphs: int, seed: int, step: int, edit_every: int = 3) -> bytes:
    """Make up a page of 500 bytes a paragraph, whose bytes change at each step and text at some."""
    rng = random.Random(seed)
    words = [rng.randbytes(rng.randint(1, 4)).hex() for _ in range(2000)]
    texts = [" ".join(rng.choices(words, k=30)) for _ in range(paragraphs)]
    texts[paragraphs // 2] += f" The fee is {step // edit_every} euros."
    body = "".join(f"<div class='{'row ' * 70}'><p>{text} <b>More</b></p></div>" for text in texts)
    menu = "".join(f"<li><a href='/{word}'>{word}</a>" for word in words[:40])
    head = f"<!doctype html><script>nonce = {random.Random(step).random()}</script>"
    return f"{head}<nav><ul>{menu}</ul></nav><main><h1>Terms</h1>{body}</main></html>".encode()


def _versions(path: Path) -> list[bytes]:
    if path.is_dir():
        return [file.read_bytes() for file in sorted(path.iterdir())]
    with tarfile.open(path) as archive:
        files = {m.name: archive.extractfile(m).read() for m in archive if m.isfile()}
    return [files[name] for name in sorted(files)]
