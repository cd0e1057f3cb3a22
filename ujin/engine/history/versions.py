"""Stored versions, compared with each other or judged again under another rule."""

from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from ujin.config.environment import Options
from ujin.diff import Diff, diff_values
from ujin.diff.report import note
from ujin.errors import ConfigError, PollError, UjinError
from ujin.poll.source import Source
from ujin.registry import SOURCES
from ujin.store.baseline import Baseline
from ujin.store.snapshots import Snapshot, Snapshots
from ujin.transforms.chain import Step, TransformFailed, run_chain

Fate = Literal["first", "kept", "silenced", "failed", "unknown"]

_STORED = ("id", "ts", "fingerprint", "payload", "diff")
_JUDGED = ("fingerprint", "payload", "diff", "first", "regions", "status")


@dataclass(frozen=True)
class TargetRule:
    #: Where it comes from, for people.
    place: str
    #: What each of its events begins with.
    head: dict[str, Any]
    #: Without one, the stored diffs stand.
    source: Source[Any] | None
    transforms: Sequence[Step]


@dataclass(frozen=True)
class Replayed:
    version: int
    ts: float
    fate: Fate
    #: What the alert would say, or else what it did say.
    summary: str
    reason: str | None = None


def reader_of(snapshot: Snapshot) -> Source[Any] | None:
    """The source that read a snapshot."""
    if snapshot.source is None:
        return None
    kind, config = snapshot.source
    return edited(SOURCES.get(kind), config, {})


def edited(kind: type[Source[Any]], config: dict[str, Any], edits: dict[str, Any]) -> Source[Any]:
    """The lists of `edits` add to those of `config`."""
    if not edits.keys() <= kind.Config.model_fields.keys():
        raise ConfigError("the compare keys are for `http` and `site` targets; edit its file")
    lists = {key: [*config.get(key, ()), *new] for key, new in edits.items() if type(new) is list}
    return kind.from_config(config | edits | lists)


def between(old: Snapshot, new: Snapshot, options: Options) -> Diff:
    """Both are read by the later one's rule, so that an edit of the rule shows as no change."""
    # Where that finds nothing in the earlier one, the payloads have what was found at the time.
    with suppress(UjinError):
        source = reader_of(max(old, new, key=lambda snapshot: snapshot.version))
        if source and old.origin == new.origin:
            baseline = source.decide(None, old.pages, "", options).baseline
            return source.decide(baseline, new.pages, "", options).result.diff or note(
                "nothing differs"
            )
    return diff_values(old.payload, new.payload)


async def replay(
    snapshots: Snapshots, target: str, rule: TargetRule, options: Options
) -> AsyncIterator[Replayed]:
    """Poll the stored versions in order, as the engine would have, and store nothing."""
    versions = snapshots.versions(target)
    trial = _Trial(rule, snapshots.get(target, versions[-1], False).origin, options)
    for version in versions:
        stored = snapshots.get(target, version)
        try:
            fate, text = await trial.judge(stored)
        except (PollError, TransformFailed) as error:
            fate, text = "failed", str(error)
        said = stored.diff["summary"] if stored.diff else "first poll"
        summary, reason = (text, None) if fate == "kept" else (said, text or None)
        yield Replayed(version, stored.ts, fate, summary, reason)


class _Trial:
    def __init__(self, rule: TargetRule, origin: str, options: Options) -> None:
        self._rule, self._origin, self._options = rule, origin, options
        self._baseline: Baseline | None = None
        self._remembered: dict[str, set[str]] = {}

    async def judge(self, stored: Snapshot) -> tuple[Fate, str]:
        """The fate of its alert; and what that would say, or else why there would be none."""
        event = self._rule.head | {name: getattr(stored, name) for name in _STORED}
        event["first"] = stored.diff is None
        if source := self._rule.source:
            if stored.origin != self._origin:
                return "unknown", "it is of another source"
            result, _, self._baseline = source.decide(
                self._baseline, stored.pages, "", self._options
            )
            if not result.changed:
                return "silenced", "by the compare keys"
            event |= {name: getattr(result, name) for name in _JUDGED}
        steps = [step for step in self._rule.transforms if step.kind_spec.kind != "summarize"]
        events, met = await run_chain(steps, event, self._remembered, self._options)
        for (memory, _), names in met.items():
            self._remembered.setdefault(memory, set()).update(names)
        if event["first"]:
            return ("unknown", "no version before it is there") if stored.diff else ("first", "")
        if not events:
            return "silenced", "by the transforms"
        return "kept", (events[0].get("matched") or event["diff"])["summary"]
