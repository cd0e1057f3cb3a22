"""Job files, the workflows folder and the ingest plan."""

import json
from pathlib import Path

import pytest

from tests.support import ROOT, ujin, write
from tests.unit.test_job_files import ECHO


def test_validate():
    write("flows/a.yaml", "source: {use: parts/echo.yaml}")
    write("flows/parts/echo.yaml", "command: {argv: [touch, ran]}")
    assert ujin("plan", "validate", "flows").stdout == "ok  a\n"
    write("plan.yaml", f"jobs: [{{id: a, {ECHO}}}, {{id: b}}]")
    error = "plan.yaml: missing required config key 'source'"
    assert ujin("plan", "validate", "plan.yaml", code=1).stdout == f"ok  a\nFAIL  b: {error}\n"
    report = json.loads(ujin("plan", "validate", "plan.yaml", "--json", code=1).stdout)
    assert report == {"ok": False, "resolved": ["a"], "failed": [{"id": "b", "error": error}]}
    assert sorted(path.name for path in Path().iterdir()) == ["flows", "plan.yaml"]


@pytest.mark.parametrize(
    ("name", "count"), [("jobs.crossref.yaml", 1), ("workflows", 3), ("ingest-plan.yaml", 6)]
)
def test_the_examples_are_valid(name, count):
    done = ujin("plan", "validate", ROOT / "examples" / name)
    assert (done.stdout.count("ok  "), done.stderr) == (count, "")
