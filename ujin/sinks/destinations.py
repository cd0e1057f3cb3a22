"""Finds what the name of a destination stands for.

The operator names destinations in `UJIN_DESTINATIONS`, and they may be anywhere. Those that are set
up in the dashboard are a caller's. Each has either a URL of its own, or the name of one of the
operator's, to which it adds a digest.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ujin.config import suggest
from ujin.config.environment import Options
from ujin.session.resources import Resources
from ujin.sinks.base import TryLater
from ujin.sinks.routing import Outputs
from ujin.store.addresses import destination_of
from ujin.store.destinations import Destinations

Stored = Mapping[str, Mapping[str, Any]]


def urls_of(name: str, stored: Stored, options: Options) -> tuple[Sequence[str], bool]:
    """Return a destination's Apprise URLs, and whether it was the operator who gave them."""
    named = dict(options.destinations)
    if name not in named and name in stored:
        if urls := stored[name].get("urls"):
            return urls, False
        name = stored[name]["to"]
    if name not in named:
        raise TryLater(_unknown(name, [*named, *stored]))
    return [named[name]], True


async def unknown_destinations(outputs: Iterable[Outputs], resources: Resources) -> list[str]:
    """Return a message for each destination that the sinks name, and that does not exist."""
    sinks = {sink for one in outputs for sink in one.sinks}
    if not (names := set(filter(None, (destination_of(s.kind, s.config) for s in sinks)))):
        return []
    stored = await resources.database.run(Destinations(resources.database).all)
    known = [*dict(resources.options.destinations), *stored]
    return [_unknown(name, known) for name in sorted(names - {*known})]


def _unknown(name: str, known: Sequence[str]) -> str:
    hint = suggest(name, known) or "; set it up in the dashboard, or in UJIN_DESTINATIONS"
    return f"there is no destination {name!r}{hint}"
