"""Where screenshots are kept: in a bucket with the S3 API, or else in the data folder."""

import os
import re
import threading
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self
from urllib.parse import quote
from uuid import uuid4

from pydantic import Field, PositiveInt, model_validator

from ujin.config.environment import MIB, EnvSettings
from ujin.config.secrets import secrets
from ujin.errors import ConfigError, NotFound
from ujin.scrape.result import ScrapeError

_KEY = re.compile(r"screenshots/\d{4}/\d\d/\d\d/[0-9a-f]{32}\.(jpeg|png|webp)", re.ASCII)


class BucketOptions(EnvSettings):
    endpoint: str = Field("", alias="R2_ENDPOINT")
    access_key_id: str = Field("", alias="R2_ACCESS_KEY_ID", repr=False)
    secret_access_key: str = Field("", alias="R2_SECRET_ACCESS_KEY", repr=False)
    bucket: str = Field("", alias="R2_BUCKET")
    public_base_url: str = Field("", alias="R2_PUBLIC_BASE_URL")
    region: str = Field("auto", alias="R2_REGION")
    #: The limit on all screenshots in the data folder, where they go if there is no bucket.
    max_bytes: PositiveInt = Field(1024 * MIB, alias="UJIN_MAX_SCREENSHOT_BYTES")

    @model_validator(mode="after")
    def _all_or_none(self) -> Self:
        needed = ("endpoint", "access_key_id", "secret_access_key", "bucket")
        missing = [f"R2_{name.upper()}" for name in needed if not getattr(self, name)]
        if 0 < len(missing) < len(needed):
            raise ValueError(f"a bucket for screenshots also needs {', '.join(missing)}")
        return self


class StoredScreenshot(NamedTuple):
    bucket: str
    key: str
    public_url: str


class Screenshots:
    """Stores and finds screenshots. Its methods block, so call them off the event loop."""

    def __init__(self, options: BucketOptions, data_dir: Path) -> None:
        self._options, self._folder = options, data_dir.absolute()
        #: The bytes in the folder, once they have been counted.
        self._used: int | None = None
        self._counting = threading.Lock()
        for secret in (options.access_key_id, options.secret_access_key):
            secrets.add(secret)

    def keep(self, image: bytes, format: str, service_url: str | None) -> StoredScreenshot:
        """Store an image. A local one gets a file: URL if there is no service to serve it."""
        key = f"screenshots/{datetime.now(UTC):%Y/%m/%d}/{uuid4().hex}.{format}"
        if self._options.bucket:
            return self._upload(key, image, format)
        self._reserve(len(image))
        path = self._folder / key
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(image)
        except OSError as error:
            raise ScrapeError(f"cannot write {path}: {error.strerror}") from None
        return StoredScreenshot(
            "", key, f"{service_url.rstrip('/')}/{key}" if service_url else path.as_uri()
        )

    def _reserve(self, size: int) -> None:
        """Count `size` more bytes toward the folder's limit, or refuse if they do not fit."""
        limit = self._options.max_bytes
        with self._counting:
            if self._used is None or self._used + size > limit:  # some may have been pruned
                self._used = sum(stat.st_size for _, stat in _stored(self._folder))
            if self._used + size > limit:
                raise ConfigError(
                    f"the screenshots would take over {limit} bytes (UJIN_MAX_SCREENSHOT_BYTES);"
                    " `ujin prune screenshots` deletes old ones"
                )
            self._used += size

    def path(self, key: str) -> Path:
        if not (_KEY.fullmatch(key) and (self._folder / key).is_file()):
            raise NotFound("there is no such screenshot")
        return self._folder / key

    def _upload(self, key: str, image: bytes, format: str) -> StoredScreenshot:
        options, client = self._options, self._client
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            kind = f"image/{format}"
            client.put_object(Bucket=options.bucket, Key=key, Body=image, ContentType=kind)
        except (BotoCoreError, ClientError) as error:
            raise ScrapeError(f"the upload failed: {secrets.hide(str(error))}") from None
        base = options.public_base_url or f"{options.endpoint.rstrip('/')}/{quote(options.bucket)}"
        return StoredScreenshot(options.bucket, key, f"{base.rstrip('/')}/{key}")

    @cached_property
    def _client(self) -> Any:
        try:
            import boto3
            from botocore.config import Config
        except ImportError:
            raise ConfigError("a bucket for screenshots needs ujin's 'browser' extra") from None
        options = self._options
        config = Config(
            connect_timeout=5,
            read_timeout=30,
            retries={"total_max_attempts": 2},
            s3={"addressing_style": "path"},
            request_checksum_calculation="when_required",  # not every S3 server takes the rest
        )
        try:
            return boto3.session.Session().client(
                "s3",
                endpoint_url=options.endpoint,
                aws_access_key_id=options.access_key_id,
                aws_secret_access_key=options.secret_access_key,
                region_name=options.region,
                config=config,
            )
        except ValueError as error:
            raise ConfigError(f"R2_ENDPOINT or R2_REGION cannot be used: {error}") from None


def prune_screenshots(data_dir: Path, before: float, *, dry_run: bool) -> tuple[int, int]:
    """Delete the screenshots older than `before`, and return their count and their bytes."""
    old = {path: stat.st_size for path, stat in _stored(data_dir) if stat.st_mtime < before}
    if not dry_run:
        try:
            for path in old:
                path.unlink(missing_ok=True)
        except OSError as error:
            raise ConfigError(f"cannot delete {error.filename}: {error.strerror}") from None
        today = data_dir / f"screenshots/{datetime.now(UTC):%Y/%m/%d}"  # it may be written to now
        for day in {path.parent for path in old} - {today}:
            with suppress(OSError):  # it is not empty
                day.rmdir()
    return len(old), sum(old.values())


def _stored(data_dir: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """Yield the screenshots in the data folder, passing over files that ujin did not name."""
    for path in data_dir.glob("screenshots/*/*/*/*"):
        if _KEY.fullmatch(path.relative_to(data_dir).as_posix()):
            with suppress(FileNotFoundError):
                yield path, path.lstat()
