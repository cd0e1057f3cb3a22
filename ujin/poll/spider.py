"""The `spider` kind: the items of any Scrapy spider, run as it is, here or on a scrapyd node."""

import json
import logging
import os
import sys
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, model_validator

from ujin.config import Duration, Json, Program, Text, absolute
from ujin.config.secrets import secrets
from ujin.errors import PollError
from ujin.poll.items import ItemsConfig, ItemsSource, items_page
from ujin.runtime.programs import run_program
from ujin.session import Session
from ujin.store.baseline import Page, Validators
from ujin.utils.extras import need
from ujin.utils.threads import compute
from ujin.utils.values import parse_json, to_json

logger = logging.getLogger(__name__)


def _argument(value: Any) -> Any:
    """Return a value as the text that `-a` would give a spider. Lists and maps stay as they are."""
    if isinstance(value, str | list | dict):
        return value
    return getattr(value, "text", None) or json.dumps(value)


class SpiderConfig(ItemsConfig):
    spider_name: Program
    runner: Literal["local", "scrapyd"] = "local"
    #: The folder with scrapy.cfg or, on scrapyd, the project's name.
    project: Text | None = None
    node: Text | None = None
    file: Text | None = None
    args: dict[Text, Annotated[Json, AfterValidator(_argument)]] | None = None
    timeout_secs: Duration = 600.0

    @model_validator(mode="after")
    def _check_location(self) -> Self:
        if self.runner == "scrapyd":
            if self.file is not None:
                raise ValueError("scrapyd runs the spiders of a deployed 'project', and no 'file'")
        elif self.node is not None:
            raise ValueError("'node' needs runner: scrapyd")
        elif (self.project is None) == (self.file is None):
            raise ValueError("give either 'project', the folder with scrapy.cfg, or 'file'")
        return self


class SpiderPollable(ItemsSource[SpiderConfig]):
    """Runs a spider in a process of its own at each poll, and compares the items."""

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
        limit = session.resources.options.max_result_bytes
        if self.config.runner == "local":
            page = await self._run_here(limit, session.resources.database.path)
        else:
            page = await self._run_on_a_node(limit)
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

    async def _run_here(self, limit: int, db: Path | None) -> Page:
        """Run the spider in a child process, which keeps its responses in the database `db`."""
        config, (folder, file) = self.config, self._location()
        spec = {"name": config.spider_name, "file": file and str(file), "args": config.args or {}}
        spec |= {"db": db and str(db), "ujin": str(Path(__file__).parents[2])}
        # The child gets the script as text, since under scrapyd ujin may be an unimportable egg.
        script = files("ujin.poll").joinpath("spider_runner.py").read_text()
        # Scrapy's variables would give the child the settings of the project that ujin runs in.
        env = {k: v for k, v in os.environ.items() if not k.startswith(("SCRAPY_", "SCRAPYD_"))}
        env["UJIN_SPIDER_SPEC"] = json.dumps(spec)  # here, `ps` does not show the arguments
        argv = [sys.executable, "-P", "-c", script]
        try:
            ended = await run_program(argv, config.timeout_secs, limit, str(folder), env)
        except TimeoutError:
            raise PollError(f"timed out after {config.timeout_secs:g} s") from None
        if ended.code is None:
            raise PollError(f"its items are over {limit} bytes (UJIN_MAX_RESULT_BYTES)")
        return await compute(_page_of_output, ended.stdout, ended.code)

    def _location(self) -> tuple[Path, Path | None]:
        """Return the folder to run the spider in, and its file if it has no project."""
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

    def items(self, page: Page) -> list[Any]:
        """Count a repeated item once, since how often a crawl meets it may depend on timing."""
        return list({to_json(self.compared(item)): item for item in super().items(page)}.values())


def _page_of_output(output: bytes, code: int) -> Page:
    """Parse the runner's output: a line of JSON for each item, then one for the errors."""
    items, _, last = output.rstrip(b"\n").rpartition(b"\n")
    if not (last.startswith(b"[") and last.endswith(b"]")):
        how = f"was killed by signal {-code}" if code < 0 else f"exited with {code}"
        raise PollError(f"the spider {how} before it had finished")
    return _page_of(items, parse_json(last.decode()))


def _page_of(lines: bytes, errors: list[str]) -> Page:
    items = [parse_json(line.decode(errors="replace")) for line in lines.splitlines() if line]
    if errors and not items:
        raise PollError(errors[0])
    return items_page(items, errors)
