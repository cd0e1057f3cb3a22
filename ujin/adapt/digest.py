"""Decides when a sink's digest, and its message on the watches' health, are due."""

import json
import math
from functools import lru_cache
from typing import NamedTuple

from ujin.adapt.cron import next_tick


class DigestPlan(NamedTuple):
    """The keys `digest`, `health` and `timezone` of a `notify` sink."""

    #: Seconds from the first waiting change, or a cron line, or None to send each change at once.
    digest: float | str | None
    #: A cron line, or None.
    health: str | None
    timezone: str

    @staticmethod
    @lru_cache(maxsize=256)
    def of(config: str) -> "DigestPlan | None":
        """Read the plan from a sink's stored config. Return None if it has none."""
        keys = json.loads(config) if '"digest"' in config or '"health"' in config else {}
        plan = DigestPlan(keys.get("digest"), keys.get("health"), keys.get("timezone", "UTC"))
        return plan if plan.digest or plan.health else None

    def due(self, first_change: float) -> float:
        if isinstance(self.digest, str):
            return next_tick(self.digest, self.timezone, first_change)
        return first_change + (self.digest or 0)

    def next_health(self, now: float) -> float:
        return next_tick(self.health, self.timezone, now) if self.health else math.inf
