"""The settings, tags and watches that changedetection.io stores, as of its version 0.71."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from ujin.config import Text, explain, listed
from ujin.errors import ConfigError


def _without_blanks(given: Any) -> Any:
    given = listed(given)
    return [x for x in given if x and str(x).strip()] if isinstance(given, list) else given


Lines = Annotated[list[Text], BeforeValidator(_without_blanks)]


class StoredObject(BaseModel):
    """A stored object. It has many keys that are no settings, and null or "" for an unset one."""

    model_config = ConfigDict(extra="allow", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _drop_unset(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {key: value for key, value in given.items() if value not in (None, "", [], {})}

    @classmethod
    def parse(cls, given: Any) -> Self:
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            raise ConfigError(explain(error)) from None

    def other(self, key: str) -> Any:
        """Return the value of a key that the model does not declare."""
        return (self.model_extra or {}).get(key)


class TimeSpan(StoredObject):
    weeks: float = 0
    days: float = 0
    hours: float = 0
    minutes: float = 0
    seconds: float = 0

    @property
    def total(self) -> float:
        hours = (self.weeks * 7 + self.days) * 24 + self.hours
        return (hours * 60 + self.minutes) * 60 + self.seconds


class Day(StoredObject):
    enabled: bool = False
    start_time: str = "00:00"
    duration: TimeSpan = TimeSpan.model_construct()


class Week(StoredObject):
    """The hours within which a watch is checked. Each weekday's name is a key."""

    enabled: bool = False
    timezone: str = ""


class Timing(StoredObject):
    time_between_check: TimeSpan = TimeSpan.model_construct()
    minutes_between_check: float = 0
    time_schedule_limit: Week = Week.model_construct()

    @property
    def seconds(self) -> float:
        return self.time_between_check.total or self.minutes_between_check * 60


class Restock(StoredObject):
    in_stock_processing: str = "in_stock_only"
    follow_price_changes: bool = True
    price_change_min: float = 0
    price_change_max: float = 0
    price_change_threshold_percent: float = 0


class BrowserStep(StoredObject):
    operation: str = ""
    selector: Text = ""
    optional_value: Text = ""


class WatchCondition(StoredObject):
    field: str = ""
    operator: str = ""
    value: Text = ""


class Shared(Timing):
    """The keys that both a watch and a tag have."""

    title: Text = ""
    include_filters: Lines = []
    subtractive_selectors: Lines = []
    ignore_text: Lines = []
    trigger_text: Lines = []
    text_should_not_be_present: Lines = []
    extract_text: Lines = []
    extract_lines_containing: Lines = []
    notification_urls: Lines = []
    notification_muted: bool = False
    fetch_backend: str = "system"
    proxy: str = ""
    restock_settings: Restock | None = None
    processor_config_restock_diff: Restock | None = None


class Tag(Shared):
    overrides_watch: bool = False
    url_match_pattern: str = ""
    notification_group_mode: str = "fallback"


class Watch(Shared):
    url: str
    page_title: Text = ""
    paused: bool = False
    processor: str = "text_json_diff"
    tags: Lines = []
    #: Before tags had settings, a watch had their names, and before lists it had one filter.
    tag: Text = ""
    css_filter: str = ""
    time_between_check_use_default: bool | None = None
    headers: dict[str, Text] = {}
    method: str = "GET"
    body: Text = ""
    browser_steps: list[BrowserStep] = []
    webdriver_delay: float = 0
    webdriver_js_execute_code: str = ""
    conditions: list[WatchCondition] = []
    conditions_match_logic: str = "ALL"
    check_unique_lines: bool = False
    remove_duplicate_lines: bool = False
    sort_text_alphabetically: bool = False
    render_anchor_tag_content: bool | None = None
    filter_text_added: bool = True
    filter_text_removed: bool = True
    filter_text_replaced: bool = True
    in_stock_only: bool = True


class NamedProxy(StoredObject):
    proxy_name: Text = ""
    proxy_url: str = ""


class Requests(Timing):
    timeout: float = 45
    proxy: str = ""
    extra_proxies: list[NamedProxy] = []
    default_ua: dict[str, str | None] = {}


class Application(StoredObject):
    all_paused: bool = False
    all_muted: bool = False
    empty_pages_are_a_change: bool = False
    render_anchor_tag_content: bool = False
    fetch_backend: str = "html_requests"
    global_ignore_text: Lines = []
    global_subtractive_selectors: Lines = []
    notification_urls: Lines = []
    scheduler_timezone_default: str = ""
    webdriver_delay: float = 0
    tags: dict[str, Tag] = {}


class GlobalSettings(StoredObject):
    headers: dict[str, Text] = {}
    requests: Requests = Requests.model_construct()
    application: Application = Application.model_construct()
