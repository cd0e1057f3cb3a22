"""The `poll` spider, which polls the targets of a targets file."""

import asyncio
import os
import select
from pathlib import Path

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


class TargetsSpider(PollingSpider):
    """Polls a targets file: `scrapy crawl poll -a targets=targets.yaml -O changes.jsonl`.

    `targets` is a path, or the YAML itself, which suits a scrapyd node with no such file.
    """

    name = "poll"

    _shard: Shard | None = None
    #: The arguments are parsed once, though `plan` runs again whenever the file is edited.
    _given: _TargetsArguments | None = None

    def _parse_arguments(self) -> _TargetsArguments:
        parts = {name: text for name, text in self.arguments.items() if name.startswith(PACKED)}
        given = _TargetsArguments.parse({k: v for k, v in self.arguments.items() if k not in parts})
        self._shard = None if given.shard is None else Shard.parse(given.shard)
        if parts:
            return given.model_copy(update={"targets": self._save(given.targets, unpacked(parts))})
        return given

    def plan(self) -> Plan:
        self._given = self._given or self._parse_arguments()
        targets = self._given.targets
        if "\n" in targets or ": " in targets or targets.lstrip().startswith("{"):
            return parse_targets(targets, "the targets argument", self.options, self.defaults())
        path = absolute(targets) if targets.startswith("~") else Path(targets)
        return load_targets(path, self.options, self.defaults())

    def _share(self, plan: Plan) -> Plan:
        if self._shard is None or self._given is None:
            return plan
        return share_of(plan, self._shard, self.resources.database, has_joined=self._given.joined)

    async def _stop_when_due(self, stop: asyncio.Event) -> None:
        """Stop a shard whose scrapyd was killed, since nothing else could see or stop it."""
        if not (self._shard and hasattr(self, "_job")):
            return
        (pipe := select.poll()).register(1, select.POLLERR)  # scrapyd reads our stdout
        while not pipe.poll(0):  # noqa: ASYNC110
            await asyncio.sleep(0.5)
        self.logger.warning("scrapyd has ended, so this shard stops too")
        stop.set()

    def _save(self, name: str, contents: bytes) -> str:
        """Write packed targets to a file, where they keep their state through edits."""
        path = self.options.data_dir / Path(name).name
        draft = path.with_name(f"{path.name}.{os.getpid()}")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.touch(0o600)
            draft.write_bytes(contents)
            return str(draft.replace(path))
        except OSError as error:
            raise ConfigError(f"cannot write {path}: {error.strerror}") from None
