"""targets.yaml, and the reading of config files."""

import json
import re
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from tests.support import ROOT, write
from ujin.cli.starting import STARTER
from ujin.config.environment import Options
from ujin.config.yamlfile import parse_config
from ujin.errors import ConfigError
from ujin.jobs.files import JobFiles
from ujin.jobs.parse import Defaults
from ujin.jobs.targets import load_targets, parse_targets
from ujin.session.rules import Rules

CLEAN = "# Café\ntargets:\n  - site:\n      url: http://127.0.0.1/é\n      base: 2m\n"


def parse(text, **settings):
    return parse_config(text, "t.yaml", Options.load(settings))


def jobs(text):
    return parse_targets(text, "t.yaml", Options.load()).jobs


def load(content):
    Path("t.yaml").write_bytes(content)
    return load_targets(Path("t.yaml"), Options.load()).jobs


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-be"),
        CLEAN.encode("utf-32"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace("\n", "  \n\n").encode(),
        f"---\n{CLEAN}  -\n---\n".encode(),
        f"{CLEAN}\x1a".encode(),
    ],
)
def test_a_file_as_people_save_it(content):
    assert load(content) == load(CLEAN.encode())


def test_a_legacy_encoding_is_named_and_not_guessed():
    with pytest.raises(ConfigError, match=r"not UTF-8 text \(line 1\)"):
        load(CLEAN.encode("cp1252"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("targets:\n  - a: b\n c", "invalid YAML in t.yaml (line 3, column 2)"),
        ("targets:\n\t- a", "indent with spaces"),
        ("targets:\n- site:\n    url:\xa0a\n    base: 1", "non-breaking space"),
        ("```yaml\ntargets: []\n```", "Markdown fence"),
        ("a: \x07", "(line 1, column 4): found the control character U+0007"),
        ("targets: []\ntargets: []", "the key 'targets' is repeated"),
        ("rate: 1\n---\nrate: 2", "a second document"),
        ("rate: !!python/object/apply:os.getcwd []", "tags are not supported"),
        ("targets: [{http: {url: ${X}}}]", "in quotes"),
        ("", "the file is empty"),
        ("- http: {}", "under 'targets:'"),
        ("target: []", "did you mean 'targets'?"),
        ("rate: 0", "bad value for 'rate'"),
        ("defaults: {bsae: 1}", "defaults: unknown config key 'bsae'; did you mean 'base'?"),
        ("targets: {http: {}}", "should be a list"),
        ("targets: [q: {}]", "unknown source kind 'q'; available: amazon_search, api, browser"),
        ("targets:\n- http:", "target 1 (line 2): missing required config key 'url'"),
        ("targets:\n- http:\n  url: http://a", "keys indented under it"),
        ("targets: [http: 'http://a']", "the config should be a mapping"),
        ("targets: [http: {ulr: 'http://a'}]", "did you mean 'url'?"),
        ("targets: [http: {url: 'http://a', sink: []}]", "did you mean 'sinks'?"),
        ("targets: [http: {url: 'file:///etc/passwd'}]", "should start with http://"),
        ("targets: [http: {url: 'http://a:x/'}]", "valid host and port"),
        ("targets: [http: {url: 'http://a', max: soon}]", "a duration such as 90s"),
        ("targets: [command: {argv: ls -l}]", "should be a list"),
        ("targets: [command: {argv: [a], key: k}, command: {argv: [b], key: k}]", "the key 'k'"),
        ("sinks: [{kind: hook}]", "unknown sink kind 'hook'"),
        ("sinks: [{kind: webhook, url: 'http://a'}]", "belongs under its 'config'"),
        ("sinks: [jsonl]", "jsonl sink: missing required config key 'path'"),
    ],
)
def test_errors_name_the_cause(text, message):
    with pytest.raises(ConfigError) as caught:
        jobs(text)
    assert message in str(caught.value)


def test_text_stays_text():
    [job] = jobs("targets: [command: {argv: [echo, no, 010, 1.10, 1:30, 2025-01-02, true, 5]}]")
    assert job.key == "echo no 010 1.10 1:30 2025-01-02 true 5"


json_values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**62), 2**62)
    | st.text()
    | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3)
    ),
    max_leaves=8,
).filter(lambda value: "${" not in json.dumps(value) and "<<" not in json.dumps(value))


@given(json_values)
def test_json_is_yaml(value):
    assert parse(json.dumps([value])) == [value]


@given(st.lists(st.sampled_from([*"[]{}:,-'\"#|>?!\n ", "a", "&a ", "*a", "<<: ", "${A}", "---"])))
def test_any_text_gives_targets_or_a_config_error(parts):
    try:
        found = jobs("targets: " + "".join(parts))
    except ConfigError as error:
        found = str(error)
    assert found == [] or "t.yaml" in found


def test_anchors_and_merges_mean_what_they_do_in_yaml():
    text = "a: &a {x: 1, y: [2]}\nb: &b {x: 3, z: 4}\nc: {y: 5, <<: [*a, *b]}\nd: *a"
    assert parse(text) == yaml.safe_load(text)


def test_variables(monkeypatch, caplog):
    for name, value in {"N": "5", "EMPTY": "", "TRICK": "a: [${N}"}.items():
        monkeypatch.setenv(name, value)
    text = "- ${N}\n- '${N}'\n- ${N}m\n- ${TRICK}\n- ${NOPE:-1.5}\n- ${EMPTY:-x}\n- ${NOPE}\n- $N"
    assert parse(text) == [5, "5", "5m", "a: [${N}", 1.5, "", "", "$N"]
    assert caplog.text.count("is not set") == 1


def test_a_variable_is_not_shown_in_a_key(monkeypatch):
    monkeypatch.setenv("HOST", "shop.test")
    monkeypatch.setenv("TOKEN", "s3cret é")
    [job] = jobs("targets: [http: {url: 'http://me:pw@${HOST}/a?t=${TOKEN}'}]")
    assert job.key == job.url == "http://shop.test/a?t=${TOKEN}"
    assert job.pollable().url == "http://shop.test/a?t=s3cret é"


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(50))
LADDER = "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(70))


@pytest.mark.parametrize(
    ("text", "limit"),
    [(BOMB, "CONFIG_BYTES"), *((t, "CONFIG_DEPTH") for t in ("[" * 100, "[" * 10**5, LADDER))],
    ids=["aliases", "depth", "depth-that-the-parser-refuses", "depth-by-aliases"],
)
def test_limits(text, limit):
    with pytest.raises(ConfigError, match=f"UJIN_MAX_{limit}"):
        parse(text)


@pytest.mark.parametrize("limit", ["UJIN_MAX_CONFIG_BYTES", "UJIN_MAX_JOBS"])
def test_limits_are_settings(monkeypatch, limit):
    monkeypatch.setenv(limit, "1")
    with pytest.raises(ConfigError, match=limit):
        load(b"targets: [command: {argv: [a]}, command: {argv: [b]}]")
    monkeypatch.setenv(limit, "lots")
    with pytest.raises(ConfigError, match=f"bad value for '{limit}'"):
        Options.load()


def test_defaults_and_sinks_apply_to_every_target():
    plain, own = jobs("""
defaults: {base: 10m, min: 1m, jitter: none}
sinks: [stdout]
targets:
  - command: {argv: [a]}
  - command: {argv: [b], base: 30s, sinks: [{kind: file, config: {path: out}}, stdout]}
""")
    assert (plain.schedule.base, own.schedule.minimum, own.schedule.jitter) == (600, 30, "none")
    assert [sink.kind for sink in own.outputs.sinks] == ["stdout", "file"]


def test_a_repeated_default_key_gets_a_hash_that_does_not_depend_on_position():
    a, b, c = (f"site: {{url: 'http://a/', {keys}}}" for keys in ("selectors: a", "", "base: 9"))
    keys = [job.key for job in jobs(f"targets: [{a}, {b}, {c}, {a}]")]
    assert len(set(keys)) == len(keys) == 3
    assert [job.key for job in jobs(f"targets: [{c}, {b}, {a}]")] == keys[::-1]


def test_the_starter_is_valid_with_its_comments_taken_in_too():
    assert [job.source.kind for job in jobs(STARTER)] == ["http", "rss", "api", "command"]
    hints = STARTER.replace("# - ", "- ").replace("#     ", "    ")
    hints = hints.replace("# selectors", "selectors").replace("# ignore", "ignore")
    assert [sink.kind for sink in jobs(hints)[0].outputs.sinks] == ["jsonl", "webhook"]


def test_the_example_and_the_files_in_the_docs_are_valid(caplog, monkeypatch):
    monkeypatch.setenv("UJIN_LLM_BASE_URL", "http://127.0.0.1:9/v1")
    monkeypatch.setenv("UJIN_LLM_MODEL", "small")
    texts = [(ROOT / "examples" / "targets.yaml").read_text()]
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        texts += re.findall(r"```yaml\n(.*?)```", page.read_text(), re.S)
    counts = []
    for text in texts:
        if re.search("^source:", text, re.M):
            files = JobFiles(Options.load(), file=Path(write("job.yaml", text)))
            counts.append(len(files.read(Defaults())))
            assert files.failures() == []
        elif text.startswith("hosts:"):
            rules = Rules(Options.load({"PER_HOST_CONFIG_PATH": write("rules.yaml", text)}))
            assert rules.get("https://a.example.org/members/").browser == "chrome"
            assert "skipped" not in caplog.text
        else:
            is_a_part = "targets:" not in text
            counts.append(len(jobs(text + "targets: [rss: {url: 'http://a/'}]" * is_a_part)))
    assert (len(counts) > 15, min(counts)) == (True, 1)


def test_the_names_under_which_state_is_stored_stay_the_same():
    claims = [job.claim for job in jobs(PINNED)]
    assert [(claim.origin, claim.signature) for claim in claims] == PINS


PINNED = """
sinks: [webhook: {url: "http://a/hook", hmac_secret: s, timeout_secs: 5}]
targets:
  - site: {url: "http://a/", selectors: [b], headers: {X: y}, ignore: [z], timeout_secs: 5}
  - rss: {url: "http://a/feed"}
  - api: {url: "http://a/api", method: POST, json_body: {b: 1, a: 2}, json_path: a}
  - graphql: {url: "http://a/gql", query: "{ a }", variables: {v: 1}}
  - command: {argv: [a, b], cwd: /}
"""
PINS = [
    ("0f9bf80165a3b3ee4403e194", "acb47e5a76cf26569b6cd8cf.fedf783e86b7"),
    ("7869810dbb7ad50abb4e46fd", "f125dff9f6c86dcd08714186.fedf783e86b7"),
    ("ba64f672c40100021d241470", "1943cdd4c4c08642af84f9a1.fedf783e86b7"),
    ("f2d00034aa8514a6f161b893", "66a6bc1cd72298bccc010c0d.fedf783e86b7"),
    ("eb0f7fc675e00414d3a8b8d8", "fbef52d719e4cb3679d24732.fedf783e86b7"),
]
