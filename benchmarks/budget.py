"""How much sooner UJIN_INCREMENTAL_BUDGET finds recorded changes than taking pages in turn does.

The argument is a JSON file as for `benchmarks.cadence`. Each trace is a page, whose first run has
fetched them all. The pages are ranked by the code and the store that a crawl uses.
"""

import json
import sys
from bisect import bisect_right
from collections.abc import Callable
from pathlib import Path
from statistics import mean

from ujin.incremental.budget import learn, set_pace
from ujin.store import Database
from ujin.store.spider_pages import PageRow, SpiderPages
from ujin.store.spider_states import SpiderState

HOUR = 3600
#: The hours between runs, and the share of the pages that a run may request.
CASES = [(1, 0.1), (1, 0.25), (6, 0.1), (24, 0.25)]


def in_turn(count: int, limit: int) -> Callable:
    def crawl(run: int, fetch: Callable[[int], bool]) -> None:
        for turn in range(run * limit, (run + 1) * limit):
            fetch(turn % count)

    return crawl


def by_budget(count: int, limit: int) -> Callable:
    store = SpiderPages(SpiderState.begin(Database(), "replay"))
    pages = [PageRow(str(number), "") for number in range(count)]
    for page in pages:
        learn(page, 1)
        store.save(page)

    def crawl(run: int, fetch: Callable[[int], bool]) -> None:
        for key, _ in store.most_due(run, 0, (), limit):
            learn(page := pages[int(key)], run)
            page.changes += fetch(int(key))
            set_pace(page)
            store.save(page)

    return crawl


def replay(recording: dict, policy: Callable, gap: float, share: float) -> tuple[float, float]:
    """The mean hours until a change is found: over all changes, and with pages weighing alike."""
    traces = [sorted(t - one["start"] for t in one["changes"]) for one in recording["traces"]]
    crawl, delays = policy(len(traces), round(share * len(traces))), [[] for _ in traces]
    run = 1

    def fetch(page: int) -> bool:
        now = (run - 1) * gap
        found = traces[page][len(delays[page]) : bisect_right(traces[page], now)]
        delays[page] += [(now - moment) / HOUR for moment in found]
        return bool(found)

    # It goes on past the end of the recording until every change has been found.
    while list(map(len, delays)) != list(map(len, traces)):
        run += 1
        crawl(run, fetch)
    return mean(d for page in delays for d in page), mean(mean(page) for page in delays if page)


def main(path: str) -> None:
    recording = json.loads(Path(path).read_bytes())
    print(f"{len(recording['traces'])} pages; mean hours until a change is found")
    for hours, share in CASES:
        theirs, ours = (replay(recording, one, hours * HOUR, share) for one in (in_turn, by_budget))
        print(
            f"a run every {hours} h with {share:.0%} of the pages: in turn {theirs[0]:.1f},"
            f" budget {ours[0]:.1f} ({theirs[0] / ours[0]:.1f} times sooner);"
            f" by page, {theirs[1]:.1f} and {ours[1]:.1f}"
        )


if __name__ == "__main__":
    main(sys.argv[1])
