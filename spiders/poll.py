"""The spider to subclass."""

from dataclasses import replace
from typing import Any

from ujin.errors import ConfigError
from ujin.jobs.model import Job
from ujin.jobs.parse import make_job
from ujin.jobs.targets import Plan
from ujin.poll.callback import CallbackSource

from .base import structured
from .polling import PollingSpider

_JOB_KEYS = (
    "base",
    "min",
    "max",
    "grow",
    "shrink",
    "jitter",
    "cron",
    "transforms",
    "sinks",
    "notify_failures",
    "grace",
)
_SOURCE_KEYS = (
    "item_key",
    "allow_empty",
    "headers",
    "cookies",
    "proxy",
    "timeout_secs",
    "verify_tls",
    "render",
)


class PollSpider(PollingSpider):
    """Set `name` and `start_urls`, and write `parse` as for any spider.

    What it yields for a start URL, follow-up requests included, is one target's payload. The
    spider itself yields one item, the event, for each target whose payload has changed.

    A target's keys may be given as class attributes or as spider arguments: the schedule keys
    but `mode`, `transforms`, `sinks`, `notify_failures`, `grace`, `item_key`, `allow_empty`,
    `headers`, `cookies`, `proxy`, `timeout_secs`, `verify_tls` and `render`.
    """

    def plan(self) -> Plan:
        if not self.start_urls or isinstance(self.start_urls, str):
            raise ConfigError(f"{type(self).__name__} needs a list of URLs in start_urls")
        own = self._keys(*_JOB_KEYS)
        if "cron" in own:  # without it, a `timezone` is the spider's own business
            own |= self._keys("timezone")
        config = self._keys(*_SOURCE_KEYS)
        if self.settings.getpriority("DOWNLOAD_TIMEOUT"):
            config.setdefault("timeout_secs", self.settings.getfloat("DOWNLOAD_TIMEOUT"))
        # The other arguments may steer `parse`, so each set of them makes targets of its own.
        arguments = {k: v for k, v in self.arguments.items() if k not in own and k not in config}
        sources = (CallbackSource(self, url, arguments, **config) for url in self.start_urls)
        jobs = {source.key: _by_key(make_job(source, own, self.defaults())) for source in sources}
        return Plan(list(jobs.values()), self.pace())

    def _keys(self, *names: str) -> dict[str, Any]:
        values = {name: self.arguments.get(name, getattr(self, name, None)) for name in names}
        return {
            name: structured(name, value) for name, value in values.items() if value is not None
        }


def _by_key(job: Job) -> Job:
    """The name and the URL identify a target, whatever else about the spider is edited."""
    return replace(job, claim=job.claim._replace(named=True))
