"""`PollSpider`, the base class for a user's own polling spider."""

from dataclasses import replace
from typing import Any

from scrapy import Request
from scrapy.settings import BaseSettings

from ujin.addon import remember_project_settings
from ujin.errors import ConfigError
from ujin.jobs.parse import make_job
from ujin.jobs.targets import Plan
from ujin.poll.callback import CallbackSource

from .base import structured
from .polling import PollingSpider

_SCHEDULE_KEYS = ("base", "min", "max", "grow", "shrink", "jitter", "cron", "active")
_JOB_KEYS = (*_SCHEDULE_KEYS, "transforms", "sinks", "notify_failures", "grace")
_FETCH_KEYS = ("headers", "cookies", "proxy", "timeout_secs", "verify_tls", "render")
_SOURCE_KEYS = (*_FETCH_KEYS, "item_key", "ignore_fields", "allow_empty")


class PollSpider(PollingSpider):
    """Set `name` and `start_urls`, and write `parse` as for any spider.

    What it yields for a start URL, follow-up requests included, is one target's payload. The
    spider itself yields one item, the event, for each target whose payload has changed.

    A target's keys may be given as class attributes or as spider arguments: the schedule keys
    but `mode`, `transforms`, `sinks`, `notify_failures`, `grace`, `item_key`, `ignore_fields`,
    `allow_empty`, `headers`, `cookies`, `proxy`, `timeout_secs`, `verify_tls` and `render`.
    """

    def start_request(self, url: str) -> Request:
        """Return the request for a start URL. Override this to give it `meta` or an errback."""
        return Request(url)

    @classmethod
    def update_settings(cls, settings: BaseSettings) -> None:
        settings.setdict(cls.custom_settings or {}, "spider")
        remember_project_settings(settings)
        super().update_settings(settings)

    def plan(self) -> Plan:
        if not self.start_urls or isinstance(self.start_urls, str):
            raise ConfigError(f"{type(self).__name__} needs a list of URLs in start_urls")
        own = self._keys(*_JOB_KEYS)
        if own.keys() & {
            "cron",
            "active",
        }:  # without those, `timezone` is the spider's own attribute
            own |= self._keys("timezone")
        config = self._keys(*_SOURCE_KEYS)
        if self.settings.getpriority("DOWNLOAD_TIMEOUT"):
            config.setdefault("timeout_secs", self.settings.getfloat("DOWNLOAD_TIMEOUT"))
        # The other arguments may steer `parse`, so each set of them makes targets of its own.
        arguments = {k: v for k, v in self.arguments.items() if k not in own and k not in config}
        jobs = {}
        for url in self.start_urls:
            source = CallbackSource(self, url, self.start_request, arguments, **config)
            job = make_job(source, own, self.defaults())
            # The name and the URL identify a target, whatever else about the spider is edited.
            jobs[source.key] = replace(job, claim=job.claim._replace(named=True))
        return Plan(list(jobs.values()), self.pace())

    def _keys(self, *names: str) -> dict[str, Any]:
        values = {name: self.arguments.get(name, getattr(self, name, None)) for name in names}
        return {
            name: structured(name, value) for name, value in values.items() if value is not None
        }
