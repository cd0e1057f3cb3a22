"""A spider named `ujin.KIND` for each source kind, whose arguments are that kind's config keys."""

from ujin.errors import ConfigError
from ujin.jobs.parse import parse_target
from ujin.jobs.targets import Plan
from ujin.registry import SOURCES

from .base import structured
from .polling import PollingSpider

# These arguments are text that may well begin with a brace or a bracket.
_NEVER_JSON = ("query", "key", "results_selector", "term")


class KindSpider(PollingSpider):
    """Polls one target: `scrapy crawl ujin.site -a url=https://example.com -a selectors=h1`.

    Keys may also be given as a JSON object in the argument `config`. The `spider` kind needs that
    under scrapyd, which keeps `project` and `spider_name` for itself.
    """

    kind: str

    def plan(self) -> Plan:
        config = {k: v if k in _NEVER_JSON else structured(k, v) for k, v in self.arguments.items()}
        if not isinstance(more := config.pop("config", {}), dict):
            raise ConfigError("the argument 'config' should be a JSON object")
        return Plan([parse_target(self.kind, config | more, self.defaults())], self.pace())


# Scrapy finds spiders among a module's globals, and only those whose `__module__` is that module.
for _kind in filter(SOURCES.is_own, SOURCES.names()):
    _name = f"{_kind.title().replace('_', '')}KindSpider"
    globals()[_name] = type(
        _name, (KindSpider,), {"name": f"ujin.{_kind}", "kind": _kind, "__module__": __name__}
    )
