"""Writes a digest: the net change of each watch, grouped by tag, and then the watches' health."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ujin.diff.phrases import first_phrases, plain_text
from ujin.diff.report import clip
from ujin.sinks.message import Message, Span, watch_name

#: A digest has up to this many differences of each watch, and names this many blind watches.
_LINES_PER_WATCH, _MAX_BLIND = 3, 10
_UNTAGGED = "Other"


def compose_digest(event: dict[str, Any]) -> Message:
    """Return the message for a `digest` event."""
    changes = [change for change in event["changes"] if change["diff"] or change["messages"]]
    groups = defaultdict[str, list[dict[str, Any]]](list)
    for change in sorted(changes, key=_name):
        groups[next(iter(change["tags"]), _UNTAGGED)].append(change)
    lines = []
    for tag in sorted(groups, key=lambda tag: (tag == _UNTAGGED, tag)):
        lines += [f"{tag} ({len(groups[tag])})"] * (list(groups) != [_UNTAGGED])
        lines += [*(line for change in groups[tag] for line in _lines(change)), ""]
    if new := len(event["changes"]) - len(changes):
        lines.append(f"Now watching {new} more.")
    if event["minor"]:
        lines.append(f"{event['minor']} minor change(s) sent no alert.")
    count, blind = len(changes), len(event["health"]["blind"])
    title = f"{count} watch{'' if count == 1 else 'es'} changed" if count else "No new changes"
    title += f", {blind} blind" * bool(blind)
    return Message([Span(title)], [Span("\n".join(lines))], footer=_health(event["health"]))


def _name(change: dict[str, Any]) -> str:
    """Return a watch's name. One that has never been read has no URL but the one in its key."""
    name = change["name"] or ""
    url = change["url"] or (name if name.startswith(("http://", "https://")) else None)
    return watch_name(change | {"url": url}, name)


def _lines(change: dict[str, Any]) -> Iterator[str]:
    """Yield a watch's name with its first difference and its URL, and then a few more."""
    diff, told, more = change["diff"], [clip(text, 300) for text in change["messages"]], 0
    if "untold" in change:  # a template has worded the change, so the diff would only repeat it
        more = change["untold"]
    elif diff and not any(edit["field"] == "fingerprint" for edit in diff["changed"]):
        phrases, more = first_phrases(
            diff, change["payload"], _LINES_PER_WATCH, change["url"] or "?"
        )
        told += map(plain_text, phrases)
    first, *rest = told or [diff["summary"] or f"changed {change['count']} times, and is as it was"]
    name = _name(change)
    yield f"• {name}: {first.removeprefix(f'{name}: ')} {change['url'] or ''}".rstrip()
    yield from (f"    {line}" for line in rest)
    if more:
        yield f"    … and {more} more"


def _health(health: dict[str, Any]) -> str | None:
    """Return a line such as "147 healthy, 3 blind", with the reason for each blind watch."""
    if not any(health.values()):  # the last digest of a sink that no watch has any more
        return None
    blind = health["blind"]
    counts = [f"{health['healthy']} healthy"]
    counts += [f"{health['paused']} paused"] * bool(health["paused"])
    counts += [f"{health['new']} not polled yet"] * bool(health["new"])
    counts.append(f"{len(blind)} blind")
    reasons = [
        f"{_name(watch | {'job_id': watch['key']})} ({clip(watch['error'] or 'unknown', 80)})"
        for watch in blind[:_MAX_BLIND]
    ]
    reasons += [f"and {len(blind) - _MAX_BLIND} more"] * (len(blind) > _MAX_BLIND)
    return ", ".join(counts) + (f": {'; '.join(reasons)}" if reasons else "")
