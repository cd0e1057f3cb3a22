"""Polls a Python function."""

import inspect
from collections.abc import Callable
from typing import Any

from ujin.diff.data import json_fingerprint
from ujin.poll.base import PollResult, decide_changed
from ujin.utils.threads import block
from ujin.utils.values import fingerprint, plain


class CallablePollable:
    """`fn` takes no arguments. Unless it is async, it is called on a thread."""

    def __init__(
        self, fn: Callable[[], Any], *, key: str, fingerprint_fn: Callable[[Any], str] | None = None
    ) -> None:
        self.fn, self.key = fn, key
        self.fingerprint_fn = fingerprint_fn or _fingerprint

    async def poll(self, prev: PollResult | None = None) -> PollResult:
        try:
            value = self.fn() if inspect.iscoroutinefunction(self.fn) else await block(self.fn)
            if inspect.isawaitable(value):
                value = await value
            fp = self.fingerprint_fn(value)
        except Exception as error:  # the user's code: whatever it raises is the poll's failure
            return PollResult.failure(error)
        return PollResult(changed=decide_changed(fp, prev), fingerprint=fp, payload=value)


def _fingerprint(value: Any) -> str:
    return fingerprint(value) if isinstance(value, str | bytes) else json_fingerprint(plain(value))
