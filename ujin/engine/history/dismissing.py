"""Marks an alert as noise: derives a rule from it, tries that on past alerts, and stores it."""

from collections.abc import Sequence
from typing import Any

from ujin.config.environment import Options
from ujin.engine.history.versions import reader_of
from ujin.errors import ConfigError, NotFound, UjinError
from ujin.grading.dismissals import NoiseCandidate, NoiseRule
from ujin.store import Database, Dismissals, Snapshots
from ujin.store.snapshots import Snapshot

#: A year may have thousands of changes, and each that is tried takes two parses and a grading.
_TRIED = 100


def dismiss(
    database: Database, target: str, version: int | None, options: Options, *, dry_run: bool = False
) -> dict[str, Any]:
    """Dismiss an alert, by default the last, and return its rules and the alerts that they hide.

    This tries the rules on the versions of the last changes, so call it on a thread.
    """
    snapshots, dismissals = Snapshots(database), Dismissals(database)
    changes = snapshots.changes(target, _TRIED)
    alerts = [change for change in changes if change["diff"] and not change["minor"]]
    if version is None and not alerts:
        raise NotFound("it has raised no alert that could be dismissed")
    version = alerts[0]["version"] if version is None else version
    alert = snapshots.get(target, version)
    if alert.diff is None or alert.minor:
        what = "minor already" if alert.minor else "the first poll"
        raise ConfigError(f"version {version} is {what}, so it is no alert to dismiss")
    rules = _change_to(snapshots, target, alert, options).narrowest_rules()
    hidden = [
        {"version": past["version"], "ts": past["ts"], "summary": past["diff"]["summary"]}
        for past in alerts
        if _hides(rules, snapshots, target, past["version"], options)
    ]
    if not dry_run:
        dismissals.add(target, version, rules)
    return {
        "version": version,
        "rules": [*map(str, rules)],
        "hidden": hidden,
        "alerts": len(alerts),
    }


def dismissed(database: Database, target: str) -> list[dict[str, Any]]:
    """Return a target's dismissed alerts, each with its rules in words."""
    return [
        {"version": version, "ts": ts, "rules": [*map(str, rules)]}
        for version, ts, rules in Dismissals(database).of(target)
    ]


def _change_to(
    snapshots: Snapshots, target: str, alert: Snapshot, options: Options
) -> NoiseCandidate:
    """Compare a version again with the one that is stored before it."""
    if (source := reader_of(alert)) is None:
        raise ConfigError("only the alerts of ujin's own source kinds can be dismissed")
    earlier = [version for version in snapshots.versions(target) if version < alert.version]
    if not earlier or (before := snapshots.get(target, earlier[-1])).origin != alert.origin:
        raise NotFound(f"the version before {alert.version} is no longer stored")
    return source.change_between(before.pages, alert.pages, options)


def _hides(
    rules: Sequence[NoiseRule], snapshots: Snapshots, target: str, version: int, options: Options
) -> bool:
    try:
        change = _change_to(snapshots, target, snapshots.get(target, version), options)
    except UjinError:  # there is nothing to compare that version with
        return False
    return change.is_hidden_by(rules)
