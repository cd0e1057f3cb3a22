"""`ujin jobs-serve` and `ujin api`, which serve HTTP, and `ujin plan validate` for job files."""

from pathlib import Path
from typing import Annotated

import typer

from ujin.cli.crawling import JobsDb
from ujin.cli.flags import Verbose, db_option, path_argument
from ujin.cli.output import inert, out, print_json
from ujin.cli.reports import AsJson

Host = Annotated[
    str, typer.Option(metavar="ADDRESS", help="Any but loopback needs UJIN_API_KEY to be set.")
]
Port = Annotated[int, typer.Option(min=0, max=65535, metavar="PORT", help="0 takes a free one.")]
HistoryLength = Annotated[
    int | None,
    typer.Option(
        "--history-length",
        "-l",
        min=0,
        metavar="N",
        help="Pages that /historyj keeps. [default: 200]",
    ),
]

plan_app = typer.Typer(no_args_is_help=True)


def jobs_serve(
    file: Annotated[Path | None, path_argument("[FILE]", "A job file, or a targets file.")] = None,
    workflows: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Job files. [default: UJIN_WORKFLOWS_DIR, or ./workflows]"
        ),
    ] = None,
    plan: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="An ingest plan. [default: UJIN_INGEST_PLAN]"),
    ] = None,
    host: Host = "127.0.0.1",
    port: Port = 8902,
    db: JobsDb = None,
    rate: Annotated[
        float | None, typer.Option(help="Polls a second, over all jobs. [default: 10]")
    ] = None,
    concurrency: Annotated[int | None, typer.Option(help="Downloads at once. [default: 8]")] = None,
    respect_robots: Annotated[
        bool, typer.Option("--respect-robots", help="Obey robots.txt.")
    ] = False,
    history_length: HistoryLength = None,
    verbose: Verbose = False,
) -> None:
    """Run jobs from files, with a dashboard and a REST API, until stopped.

    The files are read again whenever they are saved. The dashboard is at /ui, and the routes are
    at /docs.

    \b
    Examples:
      ujin jobs-serve jobs.yaml
      ujin jobs-serve targets.yaml      # with the state that `ujin sweep` has for it
      ujin jobs-serve --workflows ./workflows --plan ingest-plan.yaml
      UJIN_API_KEY=... ujin jobs-serve --host 0.0.0.0
    """
    from ujin.cli import running, services
    from ujin.jobs.files import JobFiles
    from ujin.jobs.targets import Pace, default_db, is_targets_file

    running.need_extra("scrape", "jobs-serve")
    from ujin.web.jobs import jobs_app

    options = running.start(workflows_dir=workflows, history_length=history_length)
    if workflows and not workflows.exists():
        typer.echo(f"ujin: there is no folder {workflows} yet", err=True)
    limits = {"rate": rate, "burst": rate and max(rate, 1), "concurrency": concurrency}
    pace = Pace.parse(limits | {"respect_robots": respect_robots or None})
    plan = plan or options.ingest_plan
    file, targets = (None, file) if file and is_targets_file(file, options) else (file, None)
    folder = options.workflows_dir
    files = JobFiles(options, pace, file=file, workflows=folder, plan=plan, targets=targets)
    db = db or (default_db(targets) if targets else options.jobs_db)
    services.service(
        lambda catalog: jobs_app(catalog, files), files, db, host, port, verbose=verbose
    )


def api(
    file: Annotated[Path | None, path_argument("[FILE]", "A targets file.")] = None,
    host: Host = "127.0.0.1",
    port: Port = 8900,
    db: Annotated[Path | None, db_option("beside FILE, or api.db in UJIN_DATA_DIR")] = None,
    verbose: Verbose = False,
) -> None:
    """Poll targets as `serve` does, and take more over HTTP, until stopped.

    The routes are at /docs.

    \b
    Examples:
      ujin api
      ujin api targets.yaml --port 9000
    """
    from ujin.cli import running, services
    from ujin.errors import ConfigError
    from ujin.jobs.files import TargetsFile
    from ujin.jobs.targets import default_db

    running.need_extra("scrape", "api")
    from ujin.web.poller import poller_app

    options = running.start()
    if file and not file.exists():  # check before a database is created beside it
        raise ConfigError(f"targets file not found: {file}")
    db = db or (default_db(file) if file else options.default_db("api"))
    services.service(poller_app, TargetsFile(file, options), db, host, port, verbose=verbose)


@plan_app.callback()
def _plan() -> None:
    """Work with job files.

    \b
    Examples:
      ujin plan validate workflows
    """


@plan_app.command()
def validate(
    path: Annotated[Path, path_argument("PATH", "A plan, or a workflows folder.")],
    as_json: AsJson = False,
) -> None:
    """Check every job, and poll none. Exits with 1 if any fails.

    \b
    Examples:
      ujin plan validate ingest-plan.yaml
      ujin plan validate workflows --json
    """
    from ujin.cli import running
    from ujin.jobs.files import JobFiles
    from ujin.jobs.parse import Defaults

    options = running.start()
    if path.is_dir():
        files = JobFiles(options.model_copy(update={"workflows_dir": path}), workflows=path)
    else:
        files = JobFiles(options, plan=path)
    resolved, failed = list(files.read(Defaults())), files.failures()
    if as_json:
        failures = [failure._asdict() for failure in failed]
        print_json({"ok": not failed, "resolved": resolved, "failed": failures})
    else:
        for name in resolved:
            out.print(inert(f"ok  {name}"))
        for name, error in failed:
            out.print(inert(f"FAIL  {name}: {error}", "red"))
        if not resolved and not failed:
            typer.echo(f"ujin: {path} has no jobs", err=True)
    raise typer.Exit(1 if failed else 0)
