"""Previews what a `site` target would compare, and suggests rules that silence its noise."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from ujin.config.environment import Options
from ujin.config.secrets import hide_in_urls
from ujin.diff import Diff
from ujin.diff.churn import patterns_for
from ujin.diff.text import diff_lines
from ujin.engine.history.versions import edited
from ujin.errors import PollError
from ujin.extract.decode import decode, sniff
from ujin.extract.tree import parse_html
from ujin.extract.volatile import FetchedPage, selectors_for
from ujin.grading.page import is_counter
from ujin.poll.base import PollResult
from ujin.poll.site import SitePollable
from ujin.poll.view import View, view
from ujin.session import Session
from ujin.store.baseline import Page, digest
from ujin.utils.threads import compute

# If more lines than this differ, it is a different page, and a few rules would not fix that.
_MAX_LINES = 200
_NOTHING = "(?!)"

_Proposer = Callable[[SitePollable, Sequence[Page], Options], dict[str, Any]]


async def preview(
    session: Session, source: SitePollable, wait: float, fetches: int = 2
) -> dict[str, Any]:
    """Fetch a page several times and `report`. Raise `PollError` if a fetch or the rule fails."""
    pages = []
    for number in range(fetches):
        await asyncio.sleep(wait if number else 0)
        [page] = await source.fetch(session, None)
        if page.status == 304:
            raise PollError.uncached()
        await compute(source.decide, None, [page], digest([page]), session.resources.options)
        pages.append(page)
    return await compute(report, source, pages, session.resources.options)


def report(source: SitePollable, pages: Sequence[Page], options: Options) -> dict[str, Any]:
    """Return the compared text, what differs between fetches, and rules that would hide that."""
    rules: dict[str, Any] = {"ignore": [], "exclude": []}
    exclude_adverts = partial(_try_exclude, only_adverts=True)
    steps: list[_Proposer] = [exclude_adverts, _try_ignore, _try_exclude, _try_order]
    for page in pages[1:]:
        for propose in steps:
            trial = _with_rules(source, rules)
            if _first_diff(trial, [pages[0], page], options):
                for key, new in propose(trial, (pages[0], page), options).items():
                    rules[key] = [*rules[key], *new] if isinstance(new, list) else new
    churn = next(_differences(source, pages, options), None)
    last: View = source.read(pages[-1:], options).value
    blocks = last.blocks() if source.grades else []
    parts = [(b.text, b.furniture or ("a counter" if is_counter(b) else None)) for b in blocks]
    return {
        "url": hide_in_urls(source.url),
        "text": last.text,
        "content": [text for text, part in parts if not part] or last.text.splitlines(),
        "furniture": [{"text": text, "part": part} for text, part in parts if part],
        "stable": churn is None,
        "churn": churn and churn.diff,
        "minor": churn and churn.minor,
        "ignore_order": False,
        **rules,
        "remaining": churn and _first_diff(_with_rules(source, rules), pages, options),
    }


def _with_rules(source: SitePollable, rules: dict[str, Any]) -> Any:
    return edited(SitePollable, source.config.model_dump(), {k: v for k, v in rules.items() if v})


def _first_diff(source: SitePollable, pages: Sequence[Page], options: Options) -> Diff | None:
    return next((result.diff for result in _differences(source, pages, options)), None)


def _differences(
    source: SitePollable, pages: Sequence[Page], options: Options
) -> Iterator[PollResult]:
    baseline = source.decide(None, pages[:1], "", options).baseline
    results = (source.decide(baseline, [page], "", options).result for page in pages[1:])
    return (result for result in results if result.diff)


def _churn(source: SitePollable, pair: Sequence[Page], options: Options) -> tuple[Diff, View]:
    """Return the lines that differ between two fetches, and the view of the second."""
    # Add a pattern that never matches, since any `ignore` makes JSON compare as lines too.
    keys = source.config.model_copy(update={"ignore": (*source.config.ignore, _NOTHING)})
    old, new = (view(page, keys, options.regex_timeout_secs) for page in pair)
    diff = diff_lines(old.lines, new.lines, ignore_order=True)
    if len(diff["added"]) + len(diff["removed"]) > _MAX_LINES or keys.compare == "bytes":
        diff["added"], diff["removed"] = [], []
    return diff, new


def _try_ignore(source: SitePollable, pair: Sequence[Page], options: Options) -> dict[str, Any]:
    diff, new = _churn(source, pair, options)
    steady = Counter(line.shown for line in new.lines) - Counter(diff["added"])
    return {"ignore": patterns_for(diff["removed"], diff["added"], list(steady))}


def _try_exclude(
    source: SitePollable, pair: Sequence[Page], options: Options, only_adverts: bool = False
) -> dict[str, Any]:
    diff, _ = _churn(source, pair, options)
    if any(sniff(page.body, page.content_type) != "html" for page in pair):
        return {}
    fetches = [
        FetchedPage(parse_html(decode(page.body, page.content_type)), lines)
        for page, lines in zip(pair, (diff["removed"], diff["added"]), strict=True)
    ]
    wanted = selectors_for(fetches[0], fetches[1], only_adverts=only_adverts)
    try:  # the excluded element may be the very region that is watched
        _first_diff(_with_rules(source, {"exclude": wanted}), pair if wanted else pair[:1], options)
    except PollError:
        return {}
    return {"exclude": wanted}


def _try_order(source: SitePollable, pair: Sequence[Page], options: Options) -> dict[str, Any]:
    still = _first_diff(_with_rules(source, {"ignore_order": True}), pair, options)
    return {} if still else {"ignore_order": True}
