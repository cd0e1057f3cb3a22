"""Options that hold for a whole process. Each is a Scrapy setting or an environment variable."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, PositiveInt, ValidationError

from ujin import __version__
from ujin.config import Config, Duration, Proxy, Url, explain
from ujin.errors import ConfigError

MIB = 1024 * 1024
USER_AGENT = f"ujin/{__version__}"

Engine = Literal["playwright", "selenium"]

_SPLIT = BeforeValidator(lambda v: v.replace(",", " ").split() if isinstance(v, str) else v)
Hosts = Annotated[tuple[str, ...], _SPLIT]
OptionalPath = Annotated[Path | None, BeforeValidator(lambda path: path or None)]

_OTHER_NAMES = {"EGRESS_ALLOWLIST": ("UJIN_ALLOWED_TARGET_HOSTS", "SCRAPPY_ALLOWED_TARGET_HOSTS")}


def _named_urls(given: Any) -> Any:
    if not isinstance(given, str):
        return tuple(given.items()) if isinstance(given, Mapping) else given
    pairs = [entry.partition("=")[::2] for entry in given.split()]
    if not all(name and "://" not in name and "://" in url for name, url in pairs):
        raise ValueError("should look like: phone=ntfy://my-topic chat=discord://id/token")
    return pairs


NamedUrls = Annotated[tuple[tuple[str, str], ...], BeforeValidator(_named_urls)]


def lookup(name: str, settings: Mapping[Any, Any] | None) -> Any:
    """Return a setting, or else the environment variable, under any of its accepted names."""
    spellings = (name, name.replace("UJIN_", "SCRAPPY_"), *_OTHER_NAMES.get(name, ()))
    values = (source.get(s) for source in (settings or {}, os.environ) for s in spellings)
    return next((value for value in values if value not in (None, "")), None)


class EnvSettings(Config):
    """Options that are read from the environment. Each field's alias is its variable's name."""

    model_config = ConfigDict(validate_by_name=True, validate_by_alias=True)

    @classmethod
    def load(cls, settings: Mapping[Any, Any] | None = None) -> Self:
        """Read the options; a Scrapy setting beats the variable of the same name."""
        found = {f.alias: lookup(str(f.alias), settings) for f in cls.model_fields.values()}
        try:
            return cls.model_validate({k: v for k, v in found.items() if v is not None})
        except ValidationError as error:
            raise ConfigError(explain(error)) from None


class FetchOptions(EnvSettings):
    """The options for fetching, which `Options` and `ScrapeConfig` share."""

    user_agent: str = Field(USER_AGENT, alias="SCRAPER_USER_AGENT")
    per_host_concurrency: PositiveInt = Field(2, alias="PER_HOST_CONCURRENCY")
    per_host_config_path: OptionalPath = Field(None, alias="PER_HOST_CONFIG_PATH")
    proxy_url: Annotated[tuple[Proxy, ...], _SPLIT] = Field((), alias="PROXY_URL", repr=False)
    #: Unless this is false, a browser is used if one is installed.
    browser_enabled: bool | None = Field(None, alias="UJIN_BROWSER_ENABLED")
    browser_engine: Engine = Field("playwright", alias="UJIN_BROWSER_ENGINE")
    browser_headless: bool = Field(True, alias="UJIN_BROWSER_HEADLESS")
    brave_api_key: str = Field("", alias="SEARCH_API_KEY", repr=False)
    nitter_pool_path: OptionalPath = Field(None, alias="NITTER_POOL_PATH")
    x_allow_brave: bool = Field(True, alias="X_ALLOW_BRAVE")


class Options(FetchOptions):
    """Every process-wide option: paths, programs, network rules, access and limits."""

    data_dir: Path = Field(Path("ujin-data"), alias="UJIN_DATA_DIR")
    jobs_db: Path = Field(Path("ujin-jobs.db"), alias="UJIN_JOBS_DB")
    workflows_dir: Path = Field(Path("workflows"), alias="UJIN_WORKFLOWS_DIR")
    ingest_plan: Path | None = Field(None, alias="UJIN_INGEST_PLAN")
    plugins_dir: Path | None = Field(None, alias="UJIN_PLUGINS_DIR")
    history_length: int = Field(200, ge=0, alias="UJIN_HISTORY_LENGTH")
    mcp_page_chars: int = Field(30_000, ge=1000, alias="UJIN_MCP_PAGE_CHARS")
    sentry_dsn: str = Field("", alias="SENTRY_DSN", repr=False)

    obscura_bin: str = Field("obscura", alias="OBSCURA_BIN")
    chrome_bin: str = Field("", alias="UJIN_CHROME_BIN")
    chromedriver_bin: str = Field("chromedriver", alias="UJIN_CHROMEDRIVER_BIN")
    #: By default the sandbox is off only for root, as Chromium will not start with it there.
    chrome_no_sandbox: bool | None = Field(None, alias="UJIN_CHROME_NO_SANDBOX")
    browser_cdp_url: str = Field("", alias="UJIN_BROWSER_CDP_URL", repr=False)
    browser_proxy_host: str = Field("", alias="UJIN_BROWSER_PROXY_HOST")

    block_private_networks: bool = Field(True, alias="UJIN_BLOCK_PRIVATE_NETWORKS")
    allow_loopback_targets: bool = Field(False, alias="UJIN_ALLOW_LOOPBACK_TARGETS")
    trusted_hosts: Hosts = Field((), alias="UJIN_TRUSTED_HOSTS")
    egress_allowlist: Hosts = Field((), alias="EGRESS_ALLOWLIST")
    egress_denylist: Hosts = Field((), alias="EGRESS_DENYLIST")
    proxy_allowlist: Hosts = Field((), alias="PROXY_ALLOWLIST")
    allow_commands: bool = Field(False, alias="UJIN_ALLOW_COMMANDS")

    api_key: str = Field("", alias="UJIN_API_KEY", repr=False)
    admin_token: str = Field("", alias="UJIN_ADMIN_TOKEN", repr=False)
    insecure: bool = Field(False, alias="UJIN_INSECURE")
    #: Where people reach the dashboard, for the links in messages.
    public_url: Url | None = Field(None, alias="UJIN_PUBLIC_URL")
    #: The Apprise URL of each destination that the operator has named.
    destinations: NamedUrls = Field((), alias="UJIN_DESTINATIONS", repr=False)
    allowed_hosts: Hosts = Field((), alias="UJIN_ALLOWED_HOSTS")
    allowed_ips: Hosts = Field((), alias="UJIN_ALLOWED_IPS")
    trusted_proxy_cidrs: Hosts = Field((), alias="UJIN_TRUSTED_PROXY_CIDRS")

    max_request_bytes: PositiveInt = Field(MIB, alias="UJIN_MAX_REQUEST_BYTES")
    max_upload_bytes: PositiveInt = Field(128 * MIB, alias="UJIN_MAX_UPLOAD_BYTES")
    max_response_bytes: PositiveInt = Field(32 * MIB, alias="UJIN_MAX_RESPONSE_BYTES")
    max_sitemap_bytes: PositiveInt = Field(64 * MIB, alias="UJIN_MAX_SITEMAP_BYTES")
    max_sitemap_depth: PositiveInt = Field(3, alias="UJIN_MAX_SITEMAP_DEPTH")
    max_sitemap_entries: PositiveInt = Field(500_000, alias="UJIN_MAX_SITEMAP_ENTRIES")
    max_table_cells: PositiveInt = Field(1_000_000, alias="UJIN_MAX_TABLE_CELLS")
    max_result_bytes: PositiveInt = Field(128 * MIB, alias="UJIN_MAX_RESULT_BYTES")
    max_extract_memory_bytes: PositiveInt = Field(1536 * MIB, alias="UJIN_MAX_EXTRACT_MEMORY_BYTES")
    extract_timeout_secs: Duration = Field(20.0, alias="UJIN_EXTRACT_TIMEOUT_SECS")
    max_redirects: int = Field(10, ge=0, alias="UJIN_MAX_REDIRECTS")
    max_poll_requests: PositiveInt = Field(1000, alias="UJIN_MAX_POLL_REQUESTS")
    max_crawl_pages: PositiveInt = Field(10_000, alias="UJIN_MAX_CRAWL_PAGES")
    max_crawls: PositiveInt = Field(16, alias="UJIN_MAX_CRAWLS")
    max_caller_documents: PositiveInt = Field(100_000, alias="UJIN_MAX_CALLER_DOCUMENTS")
    max_caller_sources: PositiveInt = Field(10_000, alias="UJIN_MAX_CALLER_SOURCES")
    max_caller_items: PositiveInt = Field(1_000_000, alias="UJIN_MAX_CALLER_ITEMS")
    max_caller_events: PositiveInt = Field(10_000, alias="UJIN_MAX_CALLER_EVENTS")
    max_caller_snapshots: PositiveInt = Field(1000, alias="UJIN_MAX_CALLER_SNAPSHOTS")
    max_briefing_bytes: PositiveInt = Field(64 * MIB, alias="UJIN_MAX_BRIEFING_BYTES")
    max_command_bytes: PositiveInt = Field(8 * MIB, alias="UJIN_MAX_COMMAND_BYTES")
    max_config_bytes: PositiveInt = Field(64 * MIB, alias="UJIN_MAX_CONFIG_BYTES")
    max_config_depth: PositiveInt = Field(64, alias="UJIN_MAX_CONFIG_DEPTH")
    max_jobs: PositiveInt = Field(200_000, alias="UJIN_MAX_JOBS")
    max_transform_bytes: PositiveInt = Field(128 * MIB, alias="UJIN_MAX_TRANSFORM_BYTES")
    transform_timeout_secs: Duration = Field(30.0, alias="UJIN_TRANSFORM_TIMEOUT_SECS")
    regex_timeout_secs: Duration = Field(1.0, alias="UJIN_REGEX_TIMEOUT_SECS")

    def default_db(self, name: str) -> Path:
        """Return the default database of a command or spider that has no targets file."""
        return self.data_dir / f"{name.replace('/', '_')}.db"
