"""The `poll` spider."""

import asyncio
import os
import select
from pathlib import Path
from typing import NamedTuple

from ujin.config import Text, absolute
from ujin.errors import ConfigError
from ujin.fleet.shard import PACKED, Shard, unpacked
from ujin.jobs.shards import share_of
from ujin.jobs.targets import Plan, load_targets, parse_targets

from .polling import PollingSpider, RunArguments


class _TargetsArguments(RunArguments):
    targets: Text
    shard: Text | None = None
    joined: bool = False


class _Given(NamedTuple):
    targets: str
    shard: Shard | None
    joined: bool


class TargetsSpider(PollingSpider):
    """scrapy crawl poll -a targets=targets.yaml -O changes.jsonl

    `targets` is a path, or the YAML itself, which suits a scrapyd node with no such file.
    """

    name = "poll"

    _given: _Given | None = None

    def _read_arguments(self) -> _Given:
        parts = {name: text for name, text in self.arguments.items() if name.startswith(PACKED)}
        given = _TargetsArguments.parse({k: v for k, v in self.arguments.items() if k not in parts})
        shard = None if given.shard is None else Shard.parse(given.shard)
        targets = self._save(given.targets, unpacked(parts)) if parts else given.targets
        return _Given(targets, shard, given.joined)

    def plan(self) -> Plan:
        self._given = self._given or self._read_arguments()  # an edit of the file calls this again
        targets = self._given.targets
        if "\n" in targets or ": " in targets or targets.lstrip().startswith("{"):
            return parse_targets(targets, "the targets argument", self.options, self.defaults())
        path = absolute(targets) if targets.startswith("~") else Path(targets)
        return load_targets(path, self.options, self.defaults())

    def _share(self, plan: Plan) -> Plan:
        if self._given is None or (shard := self._given.shard) is None:
            return plan
        return share_of(plan, shard, self.resources.database, has_joined=self._given.joined)

    async def _stop_when_due(self, stop: asyncio.Event) -> None:
        """A scrapyd that is killed leaves its jobs running, where nothing can see or stop them."""
        if not (self._given and self._given.shard and hasattr(self, "_job")):
            return
        (pipe := select.poll()).register(1, select.POLLERR)  # scrapyd reads our stdout
        while not pipe.poll(0):  # noqa: ASYNC110
            await asyncio.sleep(0.5)
        self.logger.warning("scrapyd has ended, so this shard stops too")
        stop.set()

    def _save(self, name: str, contents: bytes) -> str:
        """As a file, its targets keep their state through edits."""
        path = self.options.data_dir / Path(name).name
        draft = path.with_name(f"{path.name}.{os.getpid()}")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.touch(0o600)
            draft.write_bytes(contents)
            return str(draft.replace(path))
        except OSError as error:
            raise ConfigError(f"cannot write {path}: {error.strerror}") from None
