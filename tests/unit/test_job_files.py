"""Job files, the workflows folder and the ingest plan."""

import json
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import until, write
from ujin.config.environment import Options
from ujin.jobs.files import JobFiles
from ujin.jobs.parse import Defaults

ECHO = "source: {command: {argv: [echo]}}"


def read(texts, **settings):
    """The jobs of a workflows folder with these files, and its failures."""
    for name, text in texts.items():
        write(f"workflows/{name}", text)
    files = JobFiles(Options.load(settings), workflows=Path("workflows"))
    return files.read(Defaults()), dict(files.failures())


def specs(texts):
    jobs, failures = read(texts)
    assert failures == {}
    return {name: job.spec for name, job in jobs.items()}


def argv(spec):
    return spec["source"]["command"]["argv"]


def test_ids_do_not_depend_on_position():
    entries = [f"{{id: mine, {ECHO}}}", f"{{name: 'Café & Co', {ECHO}}}", f"{{{ECHO}}}"]
    texts = {"lone.yml": ECHO, "notes.txt": "[", ".#lone.yaml": "[", "off.yaml": "# nothing"}
    jobs, failures = read(texts | {"many.yaml": f"[{', '.join(entries)}]"})
    assert re.fullmatch(r"lone mine many-café-co many-\w{8}", " ".join(jobs))
    assert (jobs["lone"].name, failures) == ("lone", {})
    assert specs({"many.yaml": f"jobs: [{', '.join(entries[::-1])}]"}).keys() == jobs.keys()


def test_defaults_merge_mappings_and_replace_lists():
    [spec] = specs({"a.yaml": """
x-anchors: [&argv [mine]]
defaults:
  source: {command: {argv: [theirs, too], cwd: /}}
  schedule: {base: 5m, max: 1h}
  sinks: [stdout]
jobs:
  - {source: {command: {argv: *argv}}, schedule: {max: 2h}, sinks: [ws]}
"""}).values()  # fmt: skip
    assert spec == {
        "id": "a",
        "source": {"command": {"argv": ["mine"], "cwd": "/"}},
        "schedule": {"base": "5m", "max": "2h"},
        "sinks": ["ws"],
    }


def test_a_job_may_have_another_kind_of_source_than_its_defaults():
    text = "defaults: {source: {api: {timeout_secs: 5}}}\njobs: [source: {rss: {url: 'http://a'}}]"
    source = specs({"a.yaml": text})["a"]["source"]
    assert source == {"kind": "rss", "config": {"timeout_secs": 5, "url": "http://a"}}


def test_fragments():
    found = specs(
        {
            "a.yaml": "include: [parts/one.yaml, parts/two.yaml]\nname: own\n"
            "sinks: [ws, use: parts/sinks.yaml]\ntransforms: {use: parts/steps.yaml}",
            "parts/one.yaml": "name: one\nschedule: {base: 1, min: 1}\nsource: {use: near.yaml}",
            "parts/two.yaml": "schedule: {base: 2}",
            "parts/near.yaml": "command: {argv: ['{{ id }}']}",
            "parts/sinks.yaml": "[stdout, sqlite]",
            "parts/steps.yaml": "[sort]",
        }
    )
    assert found["a"] == {
        "id": "a",
        "name": "own",
        "schedule": {"base": 2, "min": 1},
        "source": {"command": {"argv": ["{{ id }}"]}},
        "sinks": ["ws", "stdout", "sqlite"],
        "transforms": ["sort"],
    }


def test_a_fragment_is_looked_for_in_the_workflows_folder_first():
    write("plans/plan.yaml", "[use: part/job.yaml]")
    write("plans/part/job.yaml", f"{{name: beside, {ECHO}}}")
    files = JobFiles(Options.load(), plan=Path("plans/plan.yaml"))
    assert files.read(Defaults())["plan"].name == "beside"
    write("workflows/part/job.yaml", f"{{name: workflows, {ECHO}}}")
    until(files.reloader.was_saved)
    assert files.read(Defaults())["plan"].name == "workflows"


def test_matrices(monkeypatch):
    monkeypatch.setenv("n", "environment")
    source = "source: {command: {argv: ['{{ n }}', 'v${n}', '{{lang}}{{ x }}']}}"
    found = specs(
        {
            "axes.yaml": f"matrix: {{lang: [en, fr], n: [3.10]}}\n{source}",
            "rows.yaml": f"for_each: [{{n: 1}}, {{n: true}}]\nid: 'r-${{n}}'\n{source}",
        }
    )
    assert {name: argv(spec) for name, spec in found.items()} == {
        "axes-en-3-10": [3.1, "v3.10", "en{{ x }}"],
        "axes-fr-3-10": [3.1, "v3.10", "fr{{ x }}"],
        "r-1": [1, "v1", "{{lang}}{{ x }}"],
        "r-true": [True, "vtrue", "{{lang}}{{ x }}"],
    }


def test_a_value_is_substituted_once(monkeypatch):
    monkeypatch.setenv("A", "${B} {{ row }}")
    monkeypatch.setenv("B", "7")
    found = specs({"a.yaml": """
id: a
matrix: [{row: "${A}", list: [x, y]}]
source:
  command:
    argv:
      - ${A}
      - "{{ row }}!"
      - ${B}
      - "${B}"
      - ${NOPE:-1.5}
transforms:
  - select: {fields: "{{ list }}"}
"""})  # fmt: skip
    assert argv(found["a"]) == ["${B} {{ row }}", "${B} {{ row }}!", 7, "7", 1.5]
    assert found["a"]["transforms"] == [{"select": {"fields": ["x", "y"]}}]


def test_the_environment_is_in_no_id_and_in_nothing_that_is_shown(monkeypatch):
    text = """
- {matrix: {pin: ["${PIN}"]}, source: {http: {url: "http://a/${TOKEN}/{{ pin }}/${NOPE:-x}"}}}
- source: {http: {url: "http://a/${TOKEN}"}}
"""
    ids = []
    for token in ("first-token", "second-token"):
        monkeypatch.setenv("TOKEN", token)
        monkeypatch.setenv("PIN", token[:3])
        jobs, _ = read({"a.yaml": text})
        ids.append(list(jobs))
    first, second = jobs.values()
    assert ids[0] == ids[1]
    assert first.shown["source"]["config"]["url"] == "http://a/${TOKEN}/${PIN}/x"
    assert second.job.url == "http://a/${TOKEN}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("source: [", "invalid YAML in workflows/bad.yaml (line 2"),
        ("id: {{ x }}", "put a value that has {{ }} in quotes"),
        ("cron: */5 * * * *", "starts with * in quotes"),
        (f"{ECHO}\nbase: 5m", "belongs under its 'schedule'"),
        ("text", "the jobs should be a list"),
        ("[text]", "a job should be a mapping"),
        ("name: a", "missing required config key 'source'"),
        ("source: {config: {}}", "a source should look like"),
        ("source: {kind: rss, url: a}", "'url' belongs under its 'config'"),
        ("source: {kind: nope}", "unknown source kind 'nope'"),
        (f"{ECHO}\nsink: []", "did you mean 'sinks'?"),
        (f"{ECHO}\nschedule: {{cron: often}}", "schedule: bad value for 'cron'"),
        ("defaults: {}", "missing required config key 'jobs'"),
        ("jobs: []\ndefault: {}", "did you mean 'defaults'?"),
        ("targets: []", "this is a targets file"),
        ("use: nope.yaml", "fragment not found"),
        ("use: 5", "the path of a file"),
        ("use: parts/loop.yaml", "cycle: bad.yaml → loop.yaml → bad.yaml"),
        ("{use: parts/list.yaml, name: a}", "no keys beside it"),
        (f"{ECHO}\nmatrix: []", "non-empty"),
        (f"{ECHO}\nmatrix: {{a: []}}", "non-empty"),
        (f"{ECHO}\nmatrix: [{{a: 1}}]\nfor_each: [{{a: 1}}]", "not both"),
        (f"{ECHO}\nid: bad\nmatrix: {{a: [1, 2]}}", "should differ for each matrix row"),
    ],
)
def test_a_bad_file_is_reported_and_the_rest_load(text, message):
    fragments = {"parts/loop.yaml": "use: bad.yaml", "parts/list.yaml": "[1]"}
    jobs, failures = read({"bad.yaml": text, "good.yaml": ECHO} | fragments)
    assert (list(jobs), list(failures)) == (["good"], ["bad"])
    assert message in failures["bad"]


def test_duplicate_ids_are_failures():
    twice = f"[{{id: x, name: first, {ECHO}}}, {{id: x, {ECHO}}}, {{id: y, {ECHO}}}]"
    jobs, failures = read({"a.yaml": twice, "b.yaml": f"{{id: y, name: later, {ECHO}}}"})
    assert [job.name for job in jobs.values()] == ["first", "later"]
    assert ["duplicate id" in failures[name] for name in "xy"] == [True, True]


AXES = ", ".join(f"a{n}: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]" for n in range(30))


@pytest.mark.parametrize(
    ("text", "fragment", "limit"),
    [
        (f"{ECHO}\nmatrix: {{{AXES}}}", "", "JOBS"),
        ("use: parts/25.yaml", "[{{use: {0}.yaml}}, {{use: {0}.yaml}}]", "CONFIG_BYTES"),
        ("use: parts/70.yaml", "use: {0}.yaml", "CONFIG_DEPTH"),
        (f"matrix: [{{a: {'x' * 50_000}}}]\nname: '{'{{a}}' * 5000}'", "", "CONFIG_BYTES"),
    ],
    ids=["matrix", "doubling", "nesting", "substitution"],
)
def test_limits(text, fragment, limit):
    parts = {f"parts/{n + 1}.yaml": fragment.format(n) for n in range(70)}
    _, failures = read(parts | {"a.yaml": text, "parts/0.yaml": f"[{'x' * 1000}]"})
    assert f"UJIN_MAX_{limit}" in failures["a"]


WORDS = "id name source sinks transforms schedule matrix for_each use jobs defaults kind config"
documents = st.recursive(
    st.sampled_from(
        [None, 1, True, "", "stdout", "{{ id }}", "${A:-1}", {"command": {"argv": ["a"]}}]
    ),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(WORDS.split()), inner, max_size=4)
    ),
    max_leaves=12,
)


@given(st.dictionaries(st.sampled_from(WORDS.split()), documents, max_size=3))
def test_any_job_loads_or_is_reported(keys):
    job = {"source": {"command": {"argv": ["a"]}}} | keys
    jobs, failures = read({"a.yaml": json.dumps([job])})
    assert jobs or failures


def test_a_slip_in_an_edit_stops_no_job_but_a_deleted_file_does():
    write("plan.yaml", f"[{{id: a, {ECHO}}}]")
    files = JobFiles(Options.load(), plan=Path("plan.yaml"))
    before = files.read(Defaults())
    write("plan.yaml", "[")
    assert files.read(Defaults()) == before
    Path("plan.yaml").unlink()
    assert files.read(Defaults()) == {}
    assert files.failures() == [("plan", "plan not found: plan.yaml")]
