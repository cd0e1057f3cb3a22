"""ujin's files and its dependencies apart from each other, and scrapyd nodes."""

import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import venv
from contextlib import suppress
from pathlib import Path

from tests.support import ROOT, free_port, read_lines, until, write
from ujin.fleet.nodes import Node, NodeError

SHIPPED = """ujin spiders middlewares pipelines profiles
setup.py pyproject.toml scrapy.cfg README.md LICENSE"""


def call(*command, cwd=None):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def checkout(tmp_path):
    """A copy, since building leaves files behind."""
    copy = tmp_path / "checkout"
    copy.mkdir()
    for name in SHIPPED.split():
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, copy)
    return copy


def bare_python(tmp_path):
    """An environment that has ujin's dependencies, and no ujin."""
    home = tmp_path / "env"
    venv.create(home)
    [packages] = home.glob("lib/python*/site-packages")
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if (
            "ujin" not in entry.name
            and entry.name != "__pycache__"
            and "coverage.pth" not in entry.name
        ):
            (packages / entry.name).symlink_to(entry)
    python = home / "bin" / "python"
    assert subprocess.run([python, "-c", "import ujin"], capture_output=True).returncode == 1
    return python


class Scrapyd:
    """A node, whose name is the User-Agent of its jobs."""

    def __init__(self, name, project="ujin", python=sys.executable):
        self.name, self.home, self.python, port = name, Path(name).absolute(), python, free_port()
        self.api = Node(name, f"http://127.0.0.1:{port}/", project, ("me", "se%cret"))
        write(
            self.home / "scrapyd.conf",
            f"[scrapyd]\nhttp_port = {port}\nusername = me\npassword = se%%cret\n"
            "poll_interval = 0.2\nitems_dir = items\njobs_to_keep = 99\n",
        )
        self.start()

    def start(self):
        with (self.home / "scrapyd.log").open("ab") as log:
            self.process = subprocess.Popen(
                [self.python, "-m", "scrapyd"],
                cwd=self.home,
                env=os.environ | {"SCRAPER_USER_AGENT": self.name},
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def wait(self):
        def is_up():
            with suppress(NodeError):
                return self.api.get("daemonstatus")

        until(is_up, self.home / "scrapyd.log")

    def kill(self):
        """With its jobs, as when the machine loses power."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def schedule(self, spider, **arguments):
        return spider, self.api.post("schedule", {"spider": spider} | arguments)["jobid"]

    def log(self, spider, job):
        path = self.home / "logs" / self.api.project / spider / f"{job}.log"
        return path.read_text() if path.exists() else ""

    def items(self, spider, job):
        """Once it has ended, which it has to do cleanly."""
        until(lambda: self.api.get("status", job=job)["currstate"] == "finished", timeout=200)
        log = self.log(spider, job)
        assert ("ERROR" in log, "Spider closed" in log) == (False, True), log
        return read_lines(self.home / "items" / self.api.project / spider / f"{job}.jl")

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.kill()


def list_nodes(*nodes, settings="ujin.settings"):
    sections = "".join(f"[deploy:{node.name}]\nurl = {node.api.url}\n" for node in nodes)
    common = f"project = {nodes[0].api.project}\nusername = me\npassword = se%%cret"
    write("scrapy.cfg", f"[settings]\ndefault = {settings}\n[deploy]\n{common}\n{sections}")
