"""How much of each page's article `compare: main` watches, and how much else.

The folder has NAME.html for each page, and truth.json with the article's text by NAME.
"""

import json
import re
import sys
from collections import Counter
from pathlib import Path
from statistics import mean

from ujin.poll.view import CompareKeys, view
from ujin.store.baseline import Page


def runs(text):
    words = re.findall(r"\w+", text)
    return Counter(zip(*(words[start:] for start in range(4)), strict=False))


def main(folder):
    truth = {
        name: runs(text) for name, text in json.loads((folder / "truth.json").read_text()).items()
    }
    for compare in ("text", "main"):
        keys, kept, purity = CompareKeys(compare=compare), [], []
        for name, right in truth.items():
            page = Page(
                (folder / f"{name}.html").read_bytes(), content_type="text/html; charset=utf-8"
            )
            got = runs(view(page, keys, 1).text)
            kept.append((got & right).total() / (right.total() or 1))
            purity.append((got & right).total() / (got.total() or 1))
        print(
            f"compare: {compare}: watches {mean(kept):.1%} of the article, which is"
            f" {mean(purity):.1%} of what it watches;"
            f" under 90% on {sum(k < 0.9 for k in kept)} pages"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
