"""The dashboard's exports of the watches and the feeds, and its backups of the database."""

import hmac
from datetime import UTC, datetime
from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse

from ujin.config.secrets import hide_in_urls, without_credentials
from ujin.engine.catalog import Catalog
from ujin.errors import ConfigError
from ujin.jobs.importing import dump
from ujin.sources.opml import Outline, write_opml
from ujin.store.backup import back_up
from ujin.store.sources import Sources
from ujin.utils.threads import block, compute
from ujin.utils.values import encodable_text, plain
from ujin.web.signin import UI
from ujin.web.ui.pages import Form, done

_KEPT_BACKUPS = 3
_HEAD = "# Watches exported from ujin. Each *** stands for a secret, which has to be filled in.\n"


def add_routes(router: APIRouter, catalog: Catalog) -> None:
    database, options = catalog.resources.database, catalog.resources.options

    @router.get("/export.yaml")
    async def watches() -> Response:
        jobs = [
            {**definition.shown, "enabled": catalog.is_enabled(name)}
            for name, definition in catalog.definitions.items()
            if definition.shown and definition.shown["source"]["kind"] != "watchlist"
        ]
        text = await compute(lambda: encodable_text(_HEAD + dump(plain({"jobs": jobs}))))
        return Response(text, 200, _saved_as("watches.yaml"), "application/yaml")

    @router.get("/export.opml")
    async def feeds() -> Response:
        outlines = [
            Outline(
                hide_in_urls(without_credentials(s.url)), s.name, s.source_type == "rss", s.tags
            )
            for s in await database.run(Sources(database).all)
        ]
        return Response(
            await compute(write_opml, outlines), 200, _saved_as("feeds.opml"), "text/x-opml"
        )

    @router.post("/backup")
    async def backup(request: Request, form: Form) -> Response:
        """Copy the database on the server. It has every secret, so a download takes more trust."""
        is_download, token = form.get("do") == "download", options.admin_token.encode()
        if is_download and not (
            token and hmac.compare_digest(form.get("token", "").encode(), token)
        ):
            raise ConfigError("that is not the value of UJIN_ADMIN_TOKEN")
        if database.path is None:
            raise ConfigError("this service keeps its state in memory, so there is nothing to copy")
        await catalog.poller.target_set.save()
        file = await block(_back_up, database.path, options.data_dir / "backups")
        if is_download:
            return FileResponse(file, media_type="application/vnd.sqlite3", filename=file.name)
        return done(request, f"The database is backed up as {file}.", path=f"{UI}/import")


def _saved_as(name: str) -> dict[str, str]:
    return {"Content-Disposition": f"attachment; filename={name}"}


def _back_up(database: Path, folder: Path) -> Path:
    """Write today's backup, and delete all but the latest few, which a caller could pile up."""
    folder /= database.stem
    back_up(database, file := folder / f"{database.stem}-{datetime.now(UTC):%Y-%m-%d}.db")
    for old in sorted(folder.glob("*-????-??-??.db"))[:-_KEPT_BACKUPS]:
        old.unlink(missing_ok=True)
    return file
