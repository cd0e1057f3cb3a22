"""ujin away from its checkout: from a wheel, from a git URL, and as an egg on scrapyd."""

import json
import shutil
import subprocess
import sys
import sysconfig
import venv
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import urlopen

import pytest

from tests.support import ROOT, free_port, read_lines, run, until, write_targets

SHIPPED = """ujin spiders middlewares pipelines profiles
setup.py pyproject.toml scrapy.cfg README.md LICENSE"""


def call(*command, cwd=None):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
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


@pytest.fixture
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


def from_wheel(checkout):
    run("build", "--no-isolation", cwd=checkout)  # the wheel is built from the sdist
    return next(checkout.glob("dist/*.whl"))


def from_git(checkout):
    who = "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"
    for step in (["init"], ["add", "."], [*who, "commit", "-m", "test"]):
        call("git", *step, cwd=checkout)
    return f"git+{checkout.as_uri()}"


@pytest.mark.parametrize("source", [from_wheel, from_git])
def test_an_installed_ujin_runs(checkout, bare_python, site, source):
    offline = "--no-deps", "--no-index", "--no-build-isolation"
    call(bare_python, "-m", "pip", "install", *offline, source(checkout))
    shutil.rmtree(checkout)
    Path("pipelines.py").write_text("raise SystemExit('a file of the same name shadowed ours')")
    program = bare_python.with_name("ujin")
    assert "Kettle: €17.49" in call(program, "demo")
    site["/"] = "a"
    write_targets({"http": {"url": site(), "key": "page"}})
    assert call(program, "sweep", "targets.yaml").endswith("changed: ['page']\n")
    assert call(bare_python, "-m", "ujin", "sweep", "targets.yaml").endswith("changed: none\n")


@pytest.fixture
def scrapyd(tmp_path, bare_python):
    port, home = free_port(), tmp_path / "node"
    home.mkdir()
    (home / "scrapyd.conf").write_text(
        f"[scrapyd]\nbind_address = 127.0.0.1\nhttp_port = {port}\n"
        "poll_interval = 0.2\nitems_dir = items\n"
    )

    def api(route, data=None):
        body = data and urlencode(data).encode()
        with urlopen(f"http://127.0.0.1:{port}/{route}", body, timeout=60) as reply:
            return json.load(reply)

    def is_up():
        with suppress(OSError):
            return api("daemonstatus.json")

    log = tmp_path / "scrapyd.log"
    with log.open("wb") as output:
        command = [bare_python, "-m", "scrapyd"]
        server = subprocess.Popen(command, cwd=home, stdout=output, stderr=output)
    try:
        until(is_up, log)
        api.port, api.home = port, home
        yield api
    finally:
        server.terminate()
        server.wait()


def test_a_second_run_on_scrapyd_remembers_the_first(checkout, scrapyd, site):
    config = checkout / "scrapy.cfg"
    config.write_text(config.read_text().replace("6800", str(scrapyd.port)))
    deploy = Path(sys.executable).with_name("scrapyd-deploy")
    assert json.loads(call(deploy, cwd=checkout))["status"] == "ok"

    def schedule():
        targets = json.dumps({"targets": [{"site": {"url": site(f"/{n}")}} for n in "ab"]})
        job = scrapyd("schedule.json", {"project": "ujin", "spider": "poll", "targets": targets})
        until(lambda: job["jobid"] in [j["id"] for j in scrapyd("listjobs.json")["finished"]])
        log = (scrapyd.home / "logs/ujin/poll" / f"{job['jobid']}.log").read_text()
        assert ".egg/ujin" in log
        assert "ERROR" not in log
        return read_lines(scrapyd.home / "items/ujin/poll" / f"{job['jobid']}.jl")

    site["/a"] = site["/b"] = "<p>old"
    assert [item["first"] for item in schedule()] == [True, True]
    site["/b"] = "<p>new"
    assert [(item["url"], item["diff"]["summary"]) for item in schedule()] == [
        (site("/b"), "old → new")
    ]
