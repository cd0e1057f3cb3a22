"""Compares a target's stored versions with each other, or replays them under another rule."""

from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

from ujin.config.environment import Options
from ujin.diff import Diff, diff_values
from ujin.diff.records import leaves
from ujin.diff.report import note
from ujin.errors import ConfigError, NotFound, PollError, UjinError
from ujin.grading.dismissals import DISMISSED, NoiseRule
from ujin.grading.page import LEARNED
from ujin.poll.base import PollResult
from ujin.poll.source import Source
from ujin.registry import SOURCES
from ujin.store.baseline import Baseline
from ujin.store.snapshots import Snapshot, Snapshots
from ujin.transforms.chain import Past, Step, TransformFailed, run_chain
from ujin.transforms.focus import WholeChange
from ujin.transforms.numbers import SeriesKey, points_of
from ujin.transforms.when import awaits_words
from ujin.utils.values import as_text

Fate = Literal["first", "kept", "minor", "silenced", "failed", "unknown"]

_STORED = ("id", "ts", "fingerprint", "payload", "diff")
_JUDGED = ("fingerprint", "payload", "diff", "first", "regions", "status")
#: Maps a key that identifies one of ujin's own payloads to the key that holds its content.
_CONTENT_KEYS = {
    "region_diff": "text",
    "last_modified": "body",
    "new_urls": "items",
    "new_posts": "posts",
}


@dataclass(frozen=True)
class TargetRule:
    """The source and the transforms that decide which changes of a target become alerts."""

    #: Says where the rule comes from, for people to read.
    place: str
    #: The keys that every event of the target has.
    head: dict[str, Any]
    #: With no source, the stored diffs are used as they are.
    source: Source[Any] | None
    transforms: Sequence[Step]
    noise_rules: tuple[NoiseRule, ...] = ()


@dataclass(frozen=True)
class Replayed:
    """What would have become of one stored version under a rule."""

    version: int
    ts: float
    fate: Fate
    #: The alert's text under the rule or, if there would be no alert, the original text.
    summary: str
    reason: str | None = None


def reader_of(snapshot: Snapshot) -> Source[Any] | None:
    """Rebuild the source that read a snapshot, or return None if that was not recorded."""
    if snapshot.source is None:
        return None
    kind, config = snapshot.source
    return edited(SOURCES.get(kind), config, {})


def edited(kind: type[Source[Any]], config: dict[str, Any], edits: dict[str, Any]) -> Source[Any]:
    """Build a source from `config` with `edits` applied. A list in `edits` extends the old one."""
    if not edits.keys() <= kind.Config.model_fields.keys():
        raise ConfigError("the compare keys are for `http` and `site` targets; edit its file")
    lists = {key: [*config.get(key, ()), *new] for key, new in edits.items() if type(new) is list}
    return kind.from_config(config | edits | lists)


def between(old: Snapshot, new: Snapshot, options: Options) -> Diff:
    """Diff two versions, reading both by the later one's rule so that a rule edit is no change."""
    # If that rule finds nothing in the earlier version, compare the stored payloads.
    with suppress(UjinError):
        source = reader_of(max(old, new, key=lambda snapshot: snapshot.version))
        if source and old.origin == new.origin:
            baseline = source.decide(None, old.pages, "", options).baseline
            diff = source.decide(baseline, new.pages, "", options).result.diff
            return diff or note("nothing differs")
    before, after = content_of(old.payload), content_of(new.payload)
    if type(before) is not type(after):  # the job was given another kind of source
        before, after = lines_of(before), lines_of(after)
    return note("nothing differs") if before == after else diff_values(before, after)


def content_of(payload: Any) -> Any:
    """Return what a payload says of its source, without hashes and other bookkeeping."""
    if not isinstance(payload, dict):
        return payload
    if payload.keys() >= {"price", "in_stock", "sources"}:  # a product
        return {name: value for name, value in payload.items() if name not in ("sources", "name")}
    name = next((name for marker, name in _CONTENT_KEYS.items() if marker in payload), None)
    return payload.get(name, payload)


def lines_of(content: Any) -> str:
    """Return content as text, with a line for each value that it has."""
    pairs = ((path, value) for path, value in leaves(content) if value not in (None, []))
    return "\n".join(f"{path}: " * bool(path) + as_text(value) for path, value in pairs)


async def replay(
    snapshots: Snapshots, target: str, rule: TargetRule, options: Options
) -> AsyncIterator[Replayed]:
    """Run the stored versions through a rule in order, as the engine would, storing nothing."""
    newest = snapshots.newest_sound(target)
    trial = _Replay(rule, newest.origin if newest else "", options)
    for version, ts in snapshots.times(target).items():
        try:
            stored = snapshots.get(target, version)
        except NotFound as error:
            yield Replayed(version, ts, "unknown", "", str(error))
            continue
        try:
            fate, text = await trial.judge(stored)
        except (PollError, TransformFailed) as error:
            fate, text = "failed", str(error)
        original = stored.diff["summary"] if stored.diff else "first poll"
        summary, reason = (text, None) if fate == "kept" else (original, text or None)
        yield Replayed(version, stored.ts, fate, summary, reason)


class _Replay:
    """Holds the baseline and the transforms' memories of one replay."""

    def __init__(self, rule: TargetRule, origin: str, options: Options) -> None:
        self._rule, self._origin, self._options = rule, origin, options
        self._baseline: Baseline | None = None
        self._remembered: dict[str, set[str]] = {}
        self._series: dict[SeriesKey, list[tuple[float, float | None]]] = {}
        self._past = Past(self._remembered, series=self._series)

    async def judge(self, stored: Snapshot) -> tuple[Fate, str]:
        """Return a version's fate, and its alert's text or the reason why it has no alert."""
        event = self._rule.head | {name: getattr(stored, name) for name in _STORED}
        event["first"] = stored.diff is None
        if source := self._rule.source:
            if stored.origin != self._origin:
                return "unknown", "it is of another source"
            old = self._baseline and replace(self._baseline, noise_rules=self._rule.noise_rules)
            result, _, self._baseline = source.decide(old, stored.pages, "", self._options)
            if reason := self._minor(stored, result):
                return "minor", reason
            if not (result.changed or result.minor):
                return "silenced", "by the compare keys"
            event |= {name: getattr(result, name) for name in _JUDGED}
        steps = [step for step in self._rule.transforms if step.kind_spec.kind != "summarize"]
        change = WholeChange(event)
        events, seen, self._past.states = await run_chain(
            steps, event, self._past, self._options, change=change
        )
        for point in points_of([part.difference for part in change.parts], change.payload):
            self._series.setdefault(point.key, []).append((stored.ts, point.new))
        for (memory, _), names in seen.items():
            self._remembered.setdefault(memory, set()).update(names)
        if event["first"]:
            return ("unknown", "no version before it is there") if stored.diff else ("first", "")
        told = (one.get("matched") or event["diff"] for one in events)
        summary = next(filter(None, (diff["summary"] for diff in told)), None)
        return ("kept", summary) if summary else ("silenced", "by the transforms")

    def _minor(self, stored: Snapshot, result: PollResult) -> str | None:
        """Return why a version would be minor. What was learned from unstored polls still holds."""
        was_learned = LEARNED in (stored.minor or "") and getattr(
            self._rule.source, "grades", False
        )
        reason = result.minor or (stored.minor if was_learned and result.changed else None)
        steps, diff = self._rule.transforms, result.diff
        if reason and reason != DISMISSED and diff and awaits_words(steps, diff, self._options):
            return None
        return reason
