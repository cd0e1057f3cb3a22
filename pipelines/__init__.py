"""Item pipelines. ujin's spiders enable their own; these are for any project's ITEM_PIPELINES."""

from .sinks import (
    CsvPipeline,
    JsonlPipeline,
    NotifyPipeline,
    SqlitePipeline,
    StdoutPipeline,
    WebhookPipeline,
    WsPipeline,
)

__all__ = [
    "CsvPipeline",
    "JsonlPipeline",
    "NotifyPipeline",
    "SqlitePipeline",
    "StdoutPipeline",
    "WebhookPipeline",
    "WsPipeline",
]
