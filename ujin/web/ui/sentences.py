"""Says in a sentence when a job sends an alert."""

import json
from collections.abc import Iterator, Sequence

from ujin.diff.money import is_price_field, money
from ujin.diff.report import clip
from ujin.jobs.model import Job
from ujin.transforms.conditions import Condition
from ujin.transforms.when import When
from ujin.utils.values import duration
from ujin.web.ui.conditions import words_in

_ANY_CHANGE = {
    "product": "its price, its stock or another of its details changes",
    "rss": "the feed has a new entry",
    "list": "an item is added, removed or edited",
}
_FILTERS = ("select", "filter", "dedupe")


def rule_of(job: Job, currency: str | None = None) -> str:
    """Return the sentence. `currency` is that of the job's prices, if they have just one."""
    steps = job.outputs.transforms
    clauses = [
        f"a model answers yes to “{clip(step.transform.config.asks, 200)}”"
        if step.transform.config.asks
        else _joined([_clause(one, currency) for one in step.transform.conditions], "and")
        for step in steps
        if isinstance(step.transform, When)
    ]
    filters = [*dict.fromkeys(s.kind_spec.kind for s in steps if s.kind_spec.kind in _FILTERS)]
    filters += [key for key in ("alert_if", "alert_unless") if key in json.loads(job.claim.config)]
    passing = f", if that passes its {_joined(filters, 'and')}" if filters else ""
    verb = "alerts you" if job.outputs.sinks else "records a change, and tells no one,"
    if clauses and not job.outputs.sinks:
        verb = "would alert you, if it had somewhere to send to,"
    return f"It {verb} when {_joined(clauses, 'and') or _any_change(job)}{passing}."


def _any_change(job: Job) -> str:
    kind, config = getattr(job.source, "kind", ""), json.loads(job.claim.config)
    if kind != "site":
        return _ANY_CHANGE.get(kind, "anything in its source changes")
    if parts := len(config.get("selectors", ())):
        return "the chosen part changes" if parts == 1 else f"any of {parts} chosen parts changes"
    is_graded = config.get("compare", "auto") == "auto"
    return "the page's content changes" if is_graded else "the page changes"


def _clause(condition: Condition, currency: str | None) -> str:
    name = condition.field and condition.field.replace("_", " ")
    subject = f"the {name}" if name else "a value"
    is_money = currency and is_price_field(condition.field or "")

    def amount(value: float | str) -> str:
        if str(value).endswith("%"):
            return str(value)
        return money(value, currency) if is_money else f"{float(value):,.15g}"

    def tests() -> Iterator[str]:
        for verb, value in (
            ("falls below", condition.below),
            ("rises above", condition.above),
            ("has dropped by", condition.dropped_by),
            ("has risen by", condition.rose_by),
        ):
            if value is not None:
                yield f"{subject} {verb} {amount(value)}"
        if condition.lowest_in:
            yield f"{subject} is its lowest in {duration(condition.lowest_in)}"
        if condition.field == "in_stock" and isinstance(condition.equals, bool):
            yield "it is back in stock" if condition.equals else "it sells out"
        elif condition.equals is not None:
            yield f"{subject} becomes “{clip(condition.equals)}”"
        if condition.added_matches:
            yield f"{_words(condition.added_matches)} appears" + f" in {subject}" * bool(name)
        if condition.removed_matches:
            yield f"{_words(condition.removed_matches)} goes" + f" from {subject}" * bool(name)

    return _joined(list(tests()), "or")


def _words(pattern: str) -> str:
    if words := words_in(pattern):
        return _joined([f"“{phrase}”" for phrase in words.split(", ")], "or")
    return f"text that matches {clip(pattern)}"


def _joined(parts: Sequence[str], word: str) -> str:
    return f" {word} ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))
