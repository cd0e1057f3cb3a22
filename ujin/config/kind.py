"""The base class of sources, transforms and sinks, and the stable JSON form of their configs."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

from pydantic_core import to_json

from ujin.config import Caller, Config
from ujin.config.yamlfile import shipped

C = TypeVar("C", bound=Config)


class Kind(Generic[C]):
    """A source, transform or sink that is built from a validated `Config`."""

    Config: type[C]
    #: Its name in stored signatures and in profiles/signatures.yaml. It never changes.
    stored_name: ClassVar[str] = ""

    @classmethod
    def from_config(cls, config: Mapping[str, Any], caller: Caller | None = None) -> Self:
        kind = cls.__new__(cls)
        kind._configure(cls.Config.parse(config, caller))
        return kind

    def _configure(self, config: C) -> None:
        self.config = config

    @cached_property
    def config_json(self) -> str:
        return stable_json(self.config, self.stored_name)


class KindSpec(NamedTuple):
    """A kind's name and its config, from which any process can build the same object."""

    kind: str
    #: The validated config, as JSON.
    config: str


def stable_json(config: Config, stored_name: str, exclude: set[str] | None = None) -> str:
    """Return a config as JSON that stays the same when its model is rearranged or gains a key."""
    values = config.model_dump(mode="json", exclude=exclude, exclude_defaults=True)
    return to_json(_in_order(values, shipped("signatures").get(stored_name, {}))).decode()


def _in_order(value: Any, order: dict[str, Any] | None) -> Any:
    if order is None or not isinstance(value, list | dict):
        return value
    if isinstance(value, list):
        return [_in_order(item, order) for item in value]
    if "*" in order:
        return {key: _in_order(item, order["*"]) for key, item in value.items()}
    keys = [key for key in order if key in value] + sorted(value.keys() - order.keys())
    return {key: _in_order(value[key], order.get(key)) for key in keys}
