"""The `poll` spider."""

from pathlib import Path

from ujin.config import Text, absolute
from ujin.jobs.targets import Plan, load_targets, parse_targets

from .polling import PollingSpider, RunArguments


class _Arguments(RunArguments):
    targets: Text


class TargetsSpider(PollingSpider):
    """scrapy crawl poll -a targets=targets.yaml -O changes.jsonl

    `targets` is a path, or the YAML itself, which suits a scrapyd node with no such file.
    """

    name = "poll"

    def plan(self) -> Plan:
        targets = _Arguments.parse(self.arguments).targets
        if "\n" in targets or ": " in targets or targets.lstrip().startswith("{"):
            return parse_targets(targets, "the targets argument", self.options, self.defaults())
        path = absolute(targets) if targets.startswith("~") else Path(targets)
        return load_targets(path, self.options, self.defaults())
