"""The settings of an incremental run, and where its state is kept."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt
from scrapy.settings import BaseSettings
from scrapy.utils.conf import closest_scrapy_cfg

from ujin.config import Text, Texts
from ujin.config.environment import EnvSettings, Options
from ujin.errors import ConfigError
from ujin.utils.values import short_hash


def _decoded(value: Any) -> Any:
    """Decode a list or a map that `-s` gave as JSON."""
    is_json = isinstance(value, str) and value.lstrip().startswith(("[", "{"))
    return json.loads(value) if is_json else value


def _names(value: Any) -> Any:
    if isinstance(value := _decoded(value), str):
        return [name.strip() for name in value.split(",") if name.strip()]
    return sorted(value) if isinstance(value, set | frozenset) else value


def _json_lines_file(path: Path) -> Path:
    if path.suffix in (".csv", ".json", ".xml") or re.match(r"\w+:/", str(path)):
        raise ValueError("should be a local file for JSON lines, such as removed.jsonl")
    return path


Fields = Annotated[Texts, BeforeValidator(_names)]
JsonLinesFile = Annotated[Path, AfterValidator(_json_lines_file)]


class IncrementalOptions(EnvSettings):
    item_key: Fields = Field((), alias="UJIN_ITEM_KEY")
    #: None has ujin guess the fields.
    ignore_fields: Fields | None = Field(None, alias="UJIN_IGNORE_FIELDS")
    removed: JsonLinesFile | None = Field(None, alias="UJIN_INCREMENTAL_REMOVED")
    sinks: Annotated[Any, BeforeValidator(_decoded)] = Field((), alias="UJIN_INCREMENTAL_SINKS")
    #: 0 is no limit.
    budget: NonNegativeInt = Field(0, alias="UJIN_INCREMENTAL_BUDGET")
    export_all: bool = Field(False, alias="UJIN_INCREMENTAL_EXPORT_ALL")
    accept: bool = Field(False, alias="UJIN_INCREMENTAL_ACCEPT")
    state: Text | None = Field(None, alias="UJIN_INCREMENTAL_STATE")


def tracks_items(settings: BaseSettings) -> bool:
    """Return False for UJIN_INCREMENTAL = "pages", which only makes requests conditional."""
    mode = str(settings["UJIN_INCREMENTAL"]).lower()
    if mode not in ("true", "1", "pages"):
        raise ConfigError("UJIN_INCREMENTAL should be True, False or 'pages'")
    return mode != "pages"


def database_path(settings: BaseSettings, options: Options, spider: str) -> Path:
    """Return the database. The default is the same from any folder of a project."""
    if given := settings.get("UJIN_INCREMENTAL_DB") or settings.get("UJIN_DB"):
        return Path(given)
    is_default = "data_dir" not in options.model_fields_set and "SCRAPY_PROJECT" not in os.environ
    project = Path(closest_scrapy_cfg()).parent if is_default else Path()
    return project / options.default_db(spider)


def arguments_hash(args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> str:
    """Hash a spider's arguments, but for those that begin with `_`, as scrapyd's `_job` does."""
    named = sorted((name, _spelled(value)) for name, value in kwargs.items() if name[:1] != "_")
    return short_hash([_spelled(value) for value in args], named)


def _spelled(value: Any) -> str:
    """Return an argument as text that is the same in every process."""
    if isinstance(value, set | frozenset):
        value = sorted(map(str, value))
    return re.sub(r" at 0x\w+", "", str(value))
