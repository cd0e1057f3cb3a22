"""How much of each page's article `compare: main` watches, and how much else.

The folder has NAME.html for each page, and truth.json with the article's text by NAME. With
`--types`, each NAME starts with the page's type and a hyphen, and the mode `article` is scored.
"""

import json
import re
import sys
from collections import Counter, defaultdict
from pathlib import Path
from statistics import mean

from ujin.extract import extract_article
from ujin.poll.view import CompareKeys, view
from ujin.store.baseline import Page


def runs(text):
    words = re.findall(r"\w+", text)
    return Counter(zip(*(words[start:] for start in range(4)), strict=False))


def f1(got, right):
    a, b = (Counter(re.findall(r"\w+", text.lower())) for text in (got, right))
    return 2 * (a & b).total() / (a.total() + b.total()) if a or b else 1


def score_types(folder):
    scores = defaultdict(list)
    for name, right in json.loads((folder / "truth.json").read_text()).items():
        article = extract_article((folder / f"{name}.html").read_bytes())
        score = f1(article["text"] if article else "", right)
        scores[name.partition("-")[0]].append(score)
        scores["all"].append(score)
    for kind, found in sorted(scores.items()):
        print(f"{kind:15}{len(found):5} pages, F1 {mean(found):.3f}")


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
    (score_types if "--types" in sys.argv else main)(Path(sys.argv[1]))
