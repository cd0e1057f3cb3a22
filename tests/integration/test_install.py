"""ujin away from its checkout: from a wheel, and from a git URL."""

import shutil
from pathlib import Path

import pytest

from tests.installs import bare_python, call, checkout
from tests.support import run, write_targets


def from_wheel(copy):
    run("build", "--no-isolation", cwd=copy)  # the wheel is built from the sdist
    return next(copy.glob("dist/*.whl"))


def from_git(copy):
    who = "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"
    for step in (["init"], ["add", "."], [*who, "commit", "-m", "test"]):
        call("git", *step, cwd=copy)
    return f"git+{copy.as_uri()}"


@pytest.mark.parametrize("source", [from_wheel, pytest.param(from_git, marks=pytest.mark.slow)])
def test_an_installed_ujin_runs(tmp_path, site, source):
    copy, python = checkout(tmp_path), bare_python(tmp_path)
    offline = "--no-deps", "--no-index", "--no-build-isolation"
    call(python, "-m", "pip", "install", *offline, source(copy))
    shutil.rmtree(copy)
    Path("pipelines.py").write_text("raise SystemExit('a file of the same name shadowed ours')")
    program = python.with_name("ujin")
    assert "Kettle: €17.49" in call(program, "demo")
    site["/"] = "a"
    write_targets({"http": {"url": site(), "key": "page"}})
    assert call(program, "sweep", "targets.yaml").endswith("changed: ['page']\n")
    assert call(python, "-m", "ujin", "sweep", "targets.yaml").endswith("changed: none\n")
