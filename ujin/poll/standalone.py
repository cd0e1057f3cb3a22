"""Polls a `Source` with no database, by carrying its baseline in each result's `memory`."""

from base64 import b64decode, b64encode
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ujin.poll.base import PollResult, describe_change
from ujin.session import any_session
from ujin.store.baseline import Baseline, BaselineVersion, Validators, pack, unpack

if TYPE_CHECKING:
    from ujin.poll.source import Source

_KEY = "ujin_baseline"


async def poll_standalone(source: "Source[Any]", prev: PollResult | None) -> PollResult:
    """Poll `source` once and compare it with `prev`. A failure is returned, never raised."""
    old = _load_baseline(prev)

    async def recall() -> Baseline | None:
        return old

    try:
        async with any_session() as session:
            result, version, new = await source.examine(
                session, old.version if old else None, recall
            )
    except Exception as error:
        return replace(PollResult.failure(error), memory=prev and prev.memory)
    if (baseline := new or old) and version:
        result.payload = result.payload if new else baseline.payload
        pages = b64encode(pack(baseline.pages)).decode()
        result.memory = {_KEY: [version, baseline.payload, pages, baseline.memory]}
    if old is None and prev and prev.fingerprint:  # the caller built `prev` by hand
        changed = prev.fingerprint != result.fingerprint
        result = describe_change(replace(result, changed=changed, first=False, outcome=None), prev)
    return result


def baseline_payload(result: PollResult) -> Any:
    """Return the payload that an unchanged poll would give after `result`."""
    baseline = _baseline_json(result)
    return baseline[1] if baseline else result.payload


def _baseline_json(result: PollResult | None) -> Any:
    return result.memory.get(_KEY) if result and isinstance(result.memory, dict) else None


def _load_baseline(result: PollResult | None) -> Baseline | None:
    if not (stored := _baseline_json(result)):
        return None
    (*fields, validators), payload, pages, memory = stored
    version = BaselineVersion._make([*fields, validators and Validators(*validators)])
    return Baseline(version, payload, unpack(b64decode(pages)), memory)
