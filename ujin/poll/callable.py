"""Polls a Python function."""

import inspect
from collections.abc import Callable
from typing import Any

from ujin.diff.data import json_fingerprint
from ujin.poll.base import PollResult, decide_changed
from ujin.utils.threads import block
from ujin.utils.values import fingerprint, plain


class CallablePollable:
    """Polls `fn`, which takes no arguments. A function that is not async runs on a thread."""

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
        except Exception as error:  # any error in the user's function fails only this poll
            return PollResult.failure(error)
        return PollResult(changed=decide_changed(fp, prev), fingerprint=fp, payload=value)


def _fingerprint(value: Any) -> str:
    return fingerprint(value) if isinstance(value, str | bytes) else json_fingerprint(plain(value))
