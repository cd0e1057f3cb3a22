"""The `rename` and `fill` transforms, which edit the fields of each record."""

from typing import Any, Self

from pydantic import Field, model_validator

from ujin.config import Json, Text, Texts
from ujin.transforms.base import PathConfig, RecordTransform
from ujin.utils.values import dig, put


class RenameConfig(PathConfig):
    mapping: dict[str, Text]
    drop_missing: bool = False


class Rename(RecordTransform[RenameConfig]):
    stored_name = "transform.rename"
    Config = RenameConfig

    def apply_to(self, record: dict[str, Any]) -> dict[str, Any]:
        mapping = self.config.mapping
        # A renamed field keeps its position, and overwrites a field that already had the name.
        renamed = {mapping.get(name, name): value for name, value in record.items()}
        for old, new in mapping.items():
            if old in record:
                renamed[new] = record[old]
            elif self.config.drop_missing:
                renamed.setdefault(new, None)
        return renamed


class FillConfig(PathConfig):
    fields: dict[str, Json] | None = Field(None, max_length=1000)
    paths: Texts = ()
    value: Json = None

    @model_validator(mode="after")
    def _has_fields(self) -> Self:
        if self.fields is None and not self.paths:
            raise ValueError("needs 'fields', or 'paths' and 'value'")
        return self


class Fill(RecordTransform[FillConfig]):
    """Sets the fields that are missing or null to default values."""

    stored_name = "transform.fill"
    Config = FillConfig

    def apply_to(self, record: dict[str, Any]) -> dict[str, Any]:
        config = self.config
        defaults = dict.fromkeys(config.paths, config.value) | (config.fields or {})
        for path, value in defaults.items():
            if dig(record, path) is None:
                record = put(record, path, value)
        return record
