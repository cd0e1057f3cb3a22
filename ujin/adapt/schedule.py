"""A target's schedule keys, and the policies that they select."""

import json
import math
from dataclasses import asdict, dataclass
from functools import lru_cache
from typing import Annotated, Literal

from pydantic import Field

from ujin.adapt.backoff import Backoff
from ujin.adapt.cadence import AdaptiveInterval, Cadence
from ujin.adapt.cron import EVERY_MINUTE, Cron, Timezone, next_tick
from ujin.adapt.jitter import Jitter
from ujin.adapt.windows import ActiveWindows, next_active
from ujin.config import Config, Duration
from ujin.errors import ConfigError

Mode = Literal["adaptive", "cron", "once"]

#: The keys that only an adaptive schedule uses.
ADAPTIVE_KEYS = ("base", "min", "max", "grow", "shrink", "jitter", "active")


@dataclass(frozen=True, slots=True)
class Schedule:
    """When a target is polled: adaptively between two bounds, by a cron line, or once."""

    base: float = 60.0
    minimum: float = 5.0
    maximum: float = 3600.0
    grow: float | None = None
    shrink: float | None = None
    jitter: Jitter = "proportional"
    mode: Mode = "adaptive"
    cron: str = EVERY_MINUTE
    timezone: str = "UTC"
    #: The weekly windows in which an adaptive schedule polls. With none, it always does.
    active: tuple[str, ...] = ()

    def dump(self) -> str:
        return _dumped(self)

    @classmethod
    def load(cls, dumped: str) -> "Schedule":
        keys = json.loads(dumped)
        return cls(**keys | {"active": tuple(keys.get("active", ()))})

    def next_active(self, after: float) -> float:
        """Return the first time from `after` on that lies in an active window."""
        is_limited = self.active and self.mode == "adaptive" and after < math.inf
        return next_active(self.active, self.timezone, after) if is_limited else after

    def next_fixed(self, now: float) -> float:
        """Return the first run after `now` for the `cron` and `once` modes."""
        return next_tick(self.cron, self.timezone, now) if self.mode == "cron" else math.inf

    def interval(self) -> Cadence | AdaptiveInterval:
        bounds = self.base, self.minimum, self.maximum
        if self.grow is None and self.shrink is None:
            return Cadence(*bounds)
        return AdaptiveInterval(*bounds, grow=self.grow or 1.6, shrink=self.shrink or 0.4)

    @property
    def backoff(self) -> Backoff:
        return Backoff(self.minimum, max(self.maximum, 3600.0))


@lru_cache(maxsize=256)
def _dumped(schedule: Schedule) -> str:
    """Serialize with a cache, since most targets share a schedule and store it at every poll."""
    defaults = asdict(Schedule())
    return json.dumps({k: v for k, v in asdict(schedule).items() if v != defaults[k]})


class ScheduleConfig(Config):
    """The schedule keys as a user writes them, each optional."""

    base: Duration | None = None
    min: Duration | None = None
    max: Duration | None = None
    grow: Annotated[float, Field(ge=1)] | None = None
    shrink: Annotated[float, Field(gt=0, le=1)] | None = None
    jitter: Jitter | None = None
    mode: Mode | None = None
    cron: Cron | None = None
    timezone: Timezone | None = None
    active: ActiveWindows | None = None

    def over(self, defaults: Schedule) -> Schedule:
        """Apply these keys to `defaults`, widening a default bound to fit what is written."""
        if not self.model_fields_set:
            return defaults
        written = [seconds for seconds in (self.base, self.min, self.max) if seconds]
        minimum = self.min or min([defaults.minimum, *written])
        maximum = self.max or max([defaults.maximum, *written])
        if minimum > maximum:
            raise ConfigError(f"'min' ({minimum:g} s) is longer than 'max' ({maximum:g} s)")
        mode = self.mode or ("cron" if self.cron else defaults.mode)
        if mode == "cron" and (ignored := self._adaptive_keys()):
            cure = "remove one of them" if self.cron else "add `mode: adaptive`"
            raise ConfigError(f"a cron schedule would ignore {', '.join(ignored)}; {cure}")
        return Schedule(
            self.base or defaults.base,
            minimum,
            maximum,
            self.grow or defaults.grow,
            self.shrink or defaults.shrink,
            self.jitter or defaults.jitter,
            mode,
            self.cron or defaults.cron,
            self.timezone or defaults.timezone,
            defaults.active if self.active is None else self.active,
        )

    def _adaptive_keys(self) -> list[str]:
        usual = Schedule()
        # A service shows a cron job with all four of these, and must take that job back.
        if (self.base, self.min, self.max, self.jitter) == (
            usual.base,
            usual.minimum,
            usual.maximum,
            usual.jitter,
        ):
            return [repr(name) for name in ("grow", "shrink", "active") if getattr(self, name)]
        return [repr(name) for name in ADAPTIVE_KEYS if getattr(self, name)]
