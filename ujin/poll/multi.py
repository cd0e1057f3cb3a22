"""Polls several pollables as one."""

import asyncio
from collections.abc import Iterable
from typing import Any

from ujin.errors import ConfigError
from ujin.poll.base import Pollable, PollResult
from ujin.poll.standalone import baseline_payload
from ujin.utils.values import fingerprint


class MultiPollable:
    """Polls its children concurrently and joins their payloads into one flat list.

    A child that fails keeps its last good payload, so that an outage is not two changes.
    """

    def __init__(self, children: Iterable[Pollable], *, key: str = "multi") -> None:
        self.children, self.key = list(children), key
        if not self.children:
            raise ConfigError("MultiPollable needs at least one child")

    async def poll(self, prev: PollResult | None = None) -> PollResult:
        states: dict[str, Any] = dict((prev and prev.memory) or {})
        names = self._names()
        results = await asyncio.gather(*map(_poll, self.children, map(states.get, names)))
        fresh = {n: r for n, r in zip(names, results, strict=True) if r.succeeded}
        if not fresh:
            return _failure(results, names, states)
        for name, result in fresh.items():
            states[name] = [result.fingerprint, baseline_payload(result), result.memory]
        states = {name: states[name] for name in names if name in states}
        latest = (
            fresh[name].payload if name in fresh else state[1] for name, state in states.items()
        )
        payloads = [payload for payload in latest if payload is not None]
        return PollResult(
            changed=any(result.changed for result in fresh.values()),
            fingerprint=fingerprint([fp for fp, _, _ in states.values()]),
            payload=[item for p in payloads for item in (p if isinstance(p, list) else [p])],
            memory=states,
        )

    def _names(self) -> list[str]:
        names: list[str] = []
        for child in self.children:
            name = child.key
            while name in names:
                name += "+"
            names.append(name)
        return names


async def _poll(child: Pollable, state: list[Any] | None) -> PollResult:
    prev = PollResult(fingerprint=state[0], payload=state[1], memory=state[2]) if state else None
    try:
        return await child.poll(prev)
    except Exception as error:  # a child may be user code, and must not fail the others
        return PollResult.failure(error)


def _failure(results: list[PollResult], names: list[str], states: dict[str, Any]) -> PollResult:
    outcomes = {result.outcome for result in results}
    return PollResult(
        ok=outcomes == {"skipped"},
        outcome=outcomes.pop() if len(outcomes) == 1 else "error",
        error="; ".join(f"{n}: {r.error}" for n, r in zip(names, results, strict=True)),
        retry_after=min(result.retry_after or 0 for result in results) or None,
        memory=states,
        held=any(result.held for result in results),
    )
