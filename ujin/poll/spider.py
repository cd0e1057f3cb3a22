"""The `spider` kind: the items of any Scrapy spider, run as it is, here or on a scrapyd node."""

import json
import logging
import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, model_validator

from ujin.config import Duration, Json, Program, Text, Texts, absolute
from ujin.config.environment import Options
from ujin.config.secrets import secrets
from ujin.diff import Diff, diff_records
from ujin.diff.data import json_fingerprint
from ujin.errors import Broken, PollError
from ujin.poll.source import Reading, Source, SourceConfig
from ujin.runtime.programs import run_program
from ujin.session import Session
from ujin.store.baseline import Page, Validators
from ujin.utils.extras import need
from ujin.utils.threads import compute
from ujin.utils.values import parse_json, to_json

logger = logging.getLogger(__name__)


def _argument(value: Any) -> Any:
    """As `-a` would give it, which is what a spider expects. Lists and maps stay as they are."""
    if isinstance(value, str | list | dict):
        return value
    return getattr(value, "text", None) or json.dumps(value)


class SpiderConfig(SourceConfig):
    spider_name: Program
    runner: Literal["local", "scrapyd"] = "local"
    #: A folder; on scrapyd, a name.
    project: Text | None = None
    node: Text | None = None
    file: Text | None = None
    args: dict[Text, Annotated[Json, AfterValidator(_argument)]] | None = None
    item_key: Text | None = None
    ignore_fields: Texts = ()
    allow_empty: bool = False
    timeout_secs: Duration = 600.0

    @model_validator(mode="after")
    def _says_where(self) -> Self:
        if self.runner == "scrapyd":
            if self.file is not None:
                raise ValueError("scrapyd runs the spiders of a deployed 'project', and no 'file'")
        elif self.node is not None:
            raise ValueError("'node' needs runner: scrapyd")
        elif (self.project is None) == (self.file is None):
            raise ValueError("give either 'project', the folder with scrapy.cfg, or 'file'")
        return self


class SpiderPollable(Source[SpiderConfig]):
    """Its one page is the items as JSON. The page's gaps are the errors of the run."""

    stored_name = "SpiderPollable"
    Config = SpiderConfig

    def __init__(self, spider_name: str, **config: Any) -> None:
        super().__init__(spider_name=spider_name, **config)

    def default_key(self) -> str:
        return f"spider:{self.config.spider_name}"

    def origin(self) -> list[Any]:
        config = self.config
        return ["spider", config.spider_name, config.project, config.file, config.args]

    async def fetch(self, session: Session, validators: Validators | None) -> Sequence[Page]:
        run = self._run_here if self.config.runner == "local" else self._run_on_a_node
        page = await run(session.resources.options.max_result_bytes)
        if caveat := self.caveat([page]):
            logger.warning("%s: %s", self.key, secrets.hide(caveat))
        return [page]

    async def _run_on_a_node(self, limit: int) -> Page:
        need("scrapyd", "runner: scrapyd", "scrapyd-client")
        from ujin.fleet.runs import run_on_a_node

        config = self.config
        args = {
            k: v if isinstance(v, str) else json.dumps(v) for k, v in (config.args or {}).items()
        }
        items, errors = await run_on_a_node(
            config.spider_name,
            args,
            project=config.project,
            node_name=config.node,
            seconds=config.timeout_secs,
            most_bytes=limit,
        )
        return await compute(_page_of, items, errors)

    async def _run_here(self, limit: int) -> Page:
        config, (folder, file) = self.config, self._home()
        order = {"name": config.spider_name, "file": file and str(file), "args": config.args or {}}
        # As text, since under scrapyd ujin may be an egg that the child cannot import.
        script = files("ujin.poll").joinpath("spider_runner.py").read_text()
        # Those would give it the settings of the project that ujin itself runs in.
        env = {k: v for k, v in os.environ.items() if not k.startswith(("SCRAPY_", "SCRAPYD_"))}
        env["UJIN_SPIDER_ORDER"] = json.dumps(order)  # where `ps` does not show its arguments
        argv = [sys.executable, "-P", "-c", script]
        try:
            ended = await run_program(argv, config.timeout_secs, limit, str(folder), env)
        except TimeoutError:
            raise PollError(f"timed out after {config.timeout_secs:g} s") from None
        if ended.code is None:
            raise PollError(f"its items are over {limit} bytes (UJIN_MAX_RESULT_BYTES)")
        return await compute(_page_of_output, ended.stdout, ended.code)

    def _home(self) -> tuple[Path, Path | None]:
        if self.config.file is not None:
            if not (file := absolute(self.config.file)).is_file():
                raise PollError(f"there is no file {file}")
            return file.parent, file
        folder = absolute(self.config.project or ".")
        if not folder.is_dir() or not any(
            (place / "scrapy.cfg").is_file() for place in (folder, *folder.parents)
        ):
            raise PollError(f"there is no scrapy.cfg in {folder}")
        return folder, None

    def caveat(self, pages: Sequence[Page]) -> str | None:
        if not (errors := pages[0].gaps):
            return None
        return f"the run had {len(errors)} error(s), so it removes nothing: {errors[0]}"

    def mend(self, old: Sequence[Page], new: Sequence[Page]) -> Sequence[Page]:
        """After a run with errors, the items that it did not bring stand as they were."""
        items = self._distinct(new[0])
        if old and new[0].gaps:
            kept = self._distinct(old[0])
            before = [self._compared(item) for item in kept]
            missing = set(map(id, self.diff(before, [*map(self._compared, items)])["removed"]))
            items += [item for item, seen in zip(kept, before, strict=True) if id(seen) in missing]
        return [replace(new[0], body=json.dumps(items).encode(), gaps=())]

    def read(self, pages: Sequence[Page], options: Options) -> Reading:
        config, items = self.config, self._distinct(pages[0])
        if not items and not config.allow_empty:
            raise Broken("the spider yielded no item (allow_empty accepts that)")
        self.check_fields(items, item_key=[config.item_key], ignore_fields=config.ignore_fields)
        records = [self._compared(item) for item in items]
        return Reading(json_fingerprint(records), items, records)

    def _distinct(self, page: Page) -> list[dict[str, Any]]:
        """A crawl meets some items twice, and how often may depend on its timing."""
        return list(
            {to_json(self._compared(item)): item for item in json.loads(page.body)}.values()
        )

    def diff(self, old: Any, new: Any) -> Diff:
        return diff_records(old or [], new, self.config.item_key)

    def _compared(self, item: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in item.items() if key not in self.config.ignore_fields}


def _page_of_output(output: bytes, code: int) -> Page:
    """The output is a line of JSON for each item, and then one for the list of errors."""
    items, _, last = output.rstrip(b"\n").rpartition(b"\n")
    if not (last.startswith(b"[") and last.endswith(b"]")):
        how = f"was killed by signal {-code}" if code < 0 else f"exited with {code}"
        raise PollError(f"the spider {how} before it had finished")
    return _page_of(items, parse_json(last.decode()))


def _page_of(lines: bytes, errors: list[str]) -> Page:
    items = [parse_json(line.decode(errors="replace")) for line in lines.splitlines() if line]
    if errors and not items:
        raise PollError(errors[0])
    return Page(json.dumps(items).encode(), content_type="application/json", gaps=tuple(errors))
