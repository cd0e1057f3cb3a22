"""Polls several pollables as one."""

import asyncio
from collections.abc import Iterable
from typing import Any

from ujin.errors import ConfigError
from ujin.poll.base import Pollable, PollResult
from ujin.poll.source import standing_payload
from ujin.utils.values import fingerprint


class MultiPollable:
    """The payload is one list: the items of each list payload, and each other payload whole.

    A child that fails keeps its last good payload, so that an outage is not two changes.
    """

    def __init__(self, children: Iterable[Pollable], *, key: str = "multi") -> None:
        self.children, self.key = list(children), key
        if not self.children:
            raise ConfigError("MultiPollable needs at least one child")

    async def poll(self, prev: PollResult | None = None) -> PollResult:
        notes: dict[str, Any] = dict((prev and prev.memory) or {})
        names = self._names()
        results = await asyncio.gather(*map(_poll, self.children, map(notes.get, names)))
        fresh = {n: r for n, r in zip(names, results, strict=True) if r.succeeded}
        if not fresh:
            return _failure(results, names, notes)
        for name, result in fresh.items():
            notes[name] = [result.fingerprint, standing_payload(result), result.memory]
        notes = {name: notes[name] for name in names if name in notes}
        latest = (fresh[name].payload if name in fresh else note[1] for name, note in notes.items())
        payloads = [payload for payload in latest if payload is not None]
        return PollResult(
            changed=any(result.changed for result in fresh.values()),
            fingerprint=fingerprint([fp for fp, _, _ in notes.values()]),
            payload=[item for p in payloads for item in (p if isinstance(p, list) else [p])],
            memory=notes,
        )

    def _names(self) -> list[str]:
        names: list[str] = []
        for child in self.children:
            name = child.key
            while name in names:
                name += "+"
            names.append(name)
        return names


async def _poll(child: Pollable, note: list[Any] | None) -> PollResult:
    prev = PollResult(fingerprint=note[0], payload=note[1], memory=note[2]) if note else None
    try:
        return await child.poll(prev)
    except Exception as error:  # the user's code, and one child must not sink the rest
        return PollResult.failure(error)


def _failure(results: list[PollResult], names: list[str], notes: dict[str, Any]) -> PollResult:
    outcomes = {result.outcome for result in results}
    return PollResult(
        ok=outcomes == {"skipped"},
        outcome=outcomes.pop() if len(outcomes) == 1 else "error",
        error="; ".join(f"{n}: {r.error}" for n, r in zip(names, results, strict=True)),
        retry_after=min(result.retry_after or 0 for result in results) or None,
        memory=notes,
        held=any(result.held for result in results),
    )
