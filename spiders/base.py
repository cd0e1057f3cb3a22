"""What all of ujin's spiders share: their settings, their resources, and how they fail."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, TypeVar

from scrapy import Spider, signals
from scrapy.crawler import Crawler
from scrapy.settings import BaseSettings
from scrapy.utils.asyncio import is_asyncio_available

import ujin
from ujin.addon import configure_polling
from ujin.config.environment import Options
from ujin.config.secrets import secrets
from ujin.errors import ConfigError, UjinError
from ujin.jobs.targets import Pace
from ujin.runtime import internals
from ujin.runtime.plugins import plugins
from ujin.session.resources import Resources

T = TypeVar("T")


class BaseSpider(Spider):
    """A spider with ujin's components and database, which logs bad input and exits with 1."""

    resources: Resources
    options: Options

    _error: UjinError | None = None

    def prepare(self, arguments: dict[str, Any]) -> Path | str | None:
        """Check the arguments, but for scrapyd's own. Return the database that they name."""
        raise NotImplementedError

    def default_db(self) -> Path:
        return self.options.default_db(self.name)

    def pace(self) -> Pace:
        """Return the limits for work that has no file to give them."""
        settings, names = self.settings, {"rate": "UJIN_RATE", "burst": "UJIN_BURST"}
        if settings.getpriority("CONCURRENT_REQUESTS") and settings.getint("CONCURRENT_REQUESTS"):
            names["concurrency"] = "CONCURRENT_REQUESTS"
        return Pace.parse({key: settings.get(name) for key, name in names.items()})

    @classmethod
    def update_settings(cls, settings: BaseSettings) -> None:
        super().update_settings(settings)
        with suppress(ConfigError):  # from_crawler reports it
            configure_polling(settings, cls.custom_settings or {}, Options.load(settings))

    @classmethod
    def from_crawler(cls, crawler: Crawler, *args: Any, **kwargs: Any) -> Self:
        spider = super().from_crawler(crawler, *args, **kwargs)
        secrets.guard_logs()
        try:
            spider._set_up({name: value for name, value in kwargs.items() if name[0] != "_"})
        except UjinError as error:
            spider._error = error
        crawler.signals.connect(spider._set_exit_code, signals.engine_stopped)
        return spider

    def _set_up(self, arguments: dict[str, Any]) -> None:
        settings = self.settings
        if not is_asyncio_available():
            raise ConfigError("ujin's spiders need the asyncio reactor, or no reactor")
        self.options = Options.load(settings)
        # Again, since `scrapy crawl` has put each -s setting back over what we had added to it.
        configure_polling(settings, self.custom_settings or {}, self.options)
        plugins.load(self.options.plugins_dir)
        db = self.prepare(arguments) or settings.get("UJIN_DB") or self.default_db()
        self.resources = Resources.of_project(db, self.options, settings)

    def begin(self, last_step: Callable[[], T]) -> T | None:
        """Finish setting up, and return the result of `last_step`, or None after an error."""
        secrets.guard_logs()  # again, since Scrapy has replaced its log handler
        try:
            if self._error:
                raise self._error
            home, database = Path(ujin.__file__).parent, self.resources.database.path
            self.logger.info("ujin %s (%s), with state in %s", ujin.__version__, home, database)
            return last_step()
        except UjinError as error:
            self.fail(error)
            return None

    def fail(self, error: UjinError) -> None:
        self._error = error
        self.logger.error("ujin: %s", error)

    def _set_exit_code(self) -> None:
        if self._error:
            internals.fail_command(self.crawler)


def structured(name: str, value: Any) -> Any:
    """Decode a spider argument, which is a string, if it is the JSON of a list or a map."""
    if not isinstance(value, str) or not value.lstrip().startswith(("[", "{")):
        return value
    try:
        return json.loads(value)
    except ValueError as error:
        if name in ("selectors", "exclude", "ignore") or name.endswith("_selector"):
            return value  # one selector or regex, such as [data-price]
        raise ConfigError(f"the argument {name!r} is not valid JSON: {error}") from None
