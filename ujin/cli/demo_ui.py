"""`ujin demo --ui`: replays three days of polls on a fast clock, then opens the dashboard."""

import tempfile
import threading
import time
import webbrowser
from functools import partial
from pathlib import Path

from ujin.cli import demo_sites, running, services
from ujin.cli.demo import serving
from ujin.cli.output import out
from ujin.config.yamlfile import parse_config
from ujin.engine.catalog import Catalog
from ujin.engine.poller import Poller
from ujin.jobs.files import JobFiles
from ujin.jobs.parse import long_form
from ujin.jobs.targets import Pace
from ujin.session.resources import Resources
from ujin.store.sources import FollowedSource, Sources
from ujin.watchlists.service import WatchlistJobs
from ujin.web.jobs import jobs_app
from ujin.web.watchlists import NewWatchlistJob

_MAX_POLLS = 80


class _Clock:
    behind = demo_sites.HOURS * 3600.0

    def __call__(self) -> float:
        return time.time() - self.behind


def run_dashboard(port: int) -> None:
    clock = _Clock()
    began = clock()
    with (
        tempfile.TemporaryDirectory(prefix="ujin-demo-") as folder,
        serving(lambda path: demo_sites.answer(path, began, clock())) as origin,
    ):
        options = running.start(data_dir=Path(folder), allow_loopback_targets=True)
        files, db = JobFiles(options, Pace(rate=1000, burst=1000)), Path(folder, "demo.db")
        catalog = Catalog(Poller(Resources.learning(db, options), clock=clock), files)
        out.print(f"Polling three days of made-up sites at {origin}. Nothing is kept.")
        if running.run(lambda: _simulate_history(catalog, clock, origin), graceful=None):
            return

        def show(address: str) -> None:
            out.print(f"The dashboard is at {address}/ui")
            threading.Thread(target=webbrowser.open, args=[f"{address}/ui"], daemon=True).start()

        app = partial(jobs_app, files=files)
        services.service(app, files, db, "127.0.0.1", port, verbose=False, when_ready=show)


async def _simulate_history(catalog: Catalog, clock: _Clock, origin: str) -> None:
    poller, text = catalog.poller, demo_sites.JOBS.replace("ORIGIN", origin)
    async with poller.open():
        await catalog.load()
        for job in parse_config(text, "the demo", catalog.resources.options):
            await catalog.create(job | long_form(job) | {"quiet_first": True})
        targets = await catalog.targets()
        for target in targets:  # a frequent job starts late, to limit its polls
            target.next_due = max(clock(), time.time() - _MAX_POLLS * target.job.schedule.base)
        while (target := min(targets, key=lambda one: one.next_due)).next_due < time.time():
            clock.behind = max(0.0, time.time() - target.next_due)
            await poller.poll(target)
        clock.behind = 0.0
        Sources(catalog.resources.database).put(FollowedSource("Harbour news", f"{origin}/news"))
        watchlists = WatchlistJobs(catalog)
        spec = NewWatchlistJob(name="Morning reading", schedule_expr="0 7 * * *")
        await watchlists.run((await watchlists.create(spec.model_dump()))["id"])
