"""Reads the files that hold a tool's settings from its folder, or from a zip of that folder."""

import io
import json
import re
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from ujin.config.environment import Options
from ujin.config.yamlfile import read_bytes
from ujin.errors import ConfigError
from ujin.extract.decode import decode_file
from ujin.utils.values import encodable

#: The contents of files, by their paths within the tool's folder.
Files = Mapping[str, bytes]

SETTINGS = "changedetection.json"
OLD_WATCHES = "url-watches.json"
URLWATCH_JOBS = "urls.yaml"
URLWATCH_CONFIG = "urlwatch.yaml"

# A backup also holds every snapshot and screenshot, which are counted but never unpacked.
MAX_ZIP_BYTES = 2**30
MAX_ZIP_MEMBERS = 200_000
MAX_UNPACKED_BYTES = 64 * 2**20

_MAIN = (SETTINGS, OLD_WATCHES, URLWATCH_JOBS)
_AT_TOP = (*_MAIN, URLWATCH_CONFIG, "proxies.json", "headers*.txt")
_WANTED = (*_AT_TOP, "*/watch.json", "*/tag.json", "*/restock_diff.json", "*/headers.txt")


def from_folder(folder: Path, options: Options) -> Files:
    paths = sorted(path for pattern in _WANTED for path in folder.glob(pattern) if path.is_file())
    try:
        _check_size(sum(path.stat().st_size for path in paths))
    except OSError as error:
        raise ConfigError(f"cannot read {error.filename}: {error.strerror}") from None
    return {
        path.relative_to(folder).as_posix(): read_bytes(path, options, "file") for path in paths
    }


def from_zip(body: bytes) -> Files:
    """Unpack the wanted files into memory. No member's name is ever used as a path on disk."""
    if len(body) > MAX_ZIP_BYTES:
        raise zip_too_large()
    # Count the entries' signatures, since listing them costs memory whatever the zip declares.
    if body.count(b"PK\1\2") > MAX_ZIP_MEMBERS:
        raise ConfigError(f"the zip has over {MAX_ZIP_MEMBERS} files; import the folder instead")
    try:
        with zipfile.ZipFile(io.BytesIO(body)) as archive:
            members = _wanted(archive.infolist())
            _check_size(sum(member.file_size for member in members.values()))
            return {name: _unpacked(archive, member) for name, member in members.items()}
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError) as error:
        if isinstance(error, ConfigError):
            raise
        raise ConfigError("the zip is damaged or cut short") from None


def zip_too_large() -> ConfigError:
    return ConfigError(f"the zip is over {MAX_ZIP_BYTES} bytes; unzip it and import the folder")


def text_of(body: bytes) -> str:
    return re.sub(r"\r\n?", "\n", decode_file(body).rstrip("\x1a")).lstrip("\ufeff")


def json_of(body: bytes, name: str) -> Any:
    try:
        return json.loads(encodable(text_of(body)))
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{name} is not valid JSON: {error}") from None


def _wanted(members: list[zipfile.ZipInfo]) -> dict[str, zipfile.ZipInfo]:
    """Return the wanted members by their paths below the folder that has the main file."""
    paths = {PurePosixPath(member.filename.replace("\\", "/")): member for member in members}
    paths = {p: member for p, member in paths.items() if not (p.is_absolute() or ".." in p.parts)}
    tops = (path.parent for path in paths if path.name in _MAIN)
    top = min(tops, key=lambda path: len(path.parts), default=PurePosixPath())
    below = {p.relative_to(top): member for p, member in paths.items() if p.is_relative_to(top)}
    return {
        str(path): member
        for path, member in below.items()
        if any(len(path.parts) == w.count("/") + 1 and path.match(w) for w in _WANTED)
    }


def _unpacked(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    if member.flag_bits & 1:
        raise ConfigError("the zip has a password; unzip it and import the folder")
    # Python puts no bound on what one read of bzip2 or LZMA data unpacks to.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ConfigError("the zip has an unusual compression; unzip it and import the folder")
    with archive.open(member) as stream:
        return stream.read(member.file_size + 1)


def _check_size(size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise ConfigError(f"its settings and watches are over {MAX_UNPACKED_BYTES} bytes")
