"""What a caller may ask for, and who may call."""

import json
from pathlib import Path

import pytest

from tests.support import job, part, write
from ujin.config.environment import Options
from ujin.errors import ConfigError
from ujin.handlers.callers import CallerRules
from ujin.jobs.masks import masked, unmasked
from ujin.jobs.parse import Defaults
from ujin.jobs.spec import define
from ujin.web.server import check_exposure

PAGE = part("http", url="http://shop.test/")


def vet(spec, **settings):
    """Build a caller's job. No name is looked up, and nothing is connected to."""
    rules = CallerRules(Options.load(settings), Path("ujin-data/state").resolve(), look_up=False)
    return define(spec, Defaults(caller=rules)).job


@pytest.mark.parametrize(
    ("spec", "variable", "value"),
    [
        (job(part("command", argv=["id"])), "UJIN_ALLOW_COMMANDS", "1"),
        (job(part("rss", url="http://127.0.0.1/")), "UJIN_ALLOW_LOOPBACK_TARGETS", "1"),
        (job(part("api", url="http://2130706433/")), "UJIN_ALLOW_LOOPBACK_TARGETS", "1"),
        (job(part("site", url="http://[::ffff:10.0.0.1]/")), "UJIN_BLOCK_PRIVATE_NETWORKS", "0"),
        (job(PAGE, part("webhook", url="http://10.1.2.3/")), "UJIN_TRUSTED_HOSTS", "10.0.0.0/8"),
        (
            job(part("http", url="http://a.test/", proxy="10.0.0.1:1")),
            "UJIN_TRUSTED_HOSTS",
            "10.0.0.1",
        ),
    ],
)
def test_a_refusal_names_the_variable_that_allows_it(spec, variable, value):
    with pytest.raises(ConfigError, match=variable):
        vet(spec)
    assert not vet(spec, **{variable: value}).operator
    assert not vet(spec, **{variable.replace("UJIN_", "SCRAPPY_"): value}).operator


def test_a_callers_url_has_no_credentials():
    with pytest.raises(ConfigError, match="no user or password"):
        vet(job(part("http", url="http://me:pw@shop.test/")))


@pytest.mark.parametrize(
    "path",
    [
        "/tmp/out", "../out", "a/../../out", "~/out", "link/out", ".", "../ujin-data-2/out",
        "api.db", "api.db-wal", "state", "state-deliver.lock", "plugins/x.py", "x.YAML", "tool",
    ],
)  # fmt: skip
def test_files_that_a_caller_may_not_write(path):
    Path(write("ujin-data/tool", "")).chmod(0o755)
    Path("ujin-data/link").symlink_to("..")
    for kind in ("jsonl", "csv"):
        with pytest.raises(ConfigError, match="UJIN_DATA_DIR"):
            vet(job(PAGE, part(kind, path=path)))


def test_a_callers_file_is_in_the_data_folder():
    inside = Path("ujin-data/a/out.csv").resolve()
    for path in ("a/out.csv", "ujin-data/a/out.csv", str(inside)):
        [sink] = vet(job(PAGE, part("csv", path=path))).outputs.sinks
        assert json.loads(sink.config) == {"path": str(inside)}


SOURCE = part(
    "api",
    url="http://shop.test/?q=kettles-and-pots&api_key=sesame-one",
    headers={"X-Team": "sesame", "Accept": "text/plain"},
    cookies={"id": "sesame"},
    proxy="me:sesame@proxy.test:1",
    json_body={"login": {"password": "sesame"}, "list": [{"accessKey": "sesame"}]},
    item_key="sku",
)
HOOK = part("webhook", url="https://chat.test/hooks/sesame-sesame", hmac_secret="sesame")
SPEC = {"source": SOURCE, "transforms": [part("dedupe", key="token")], "sinks": [HOOK]}


def edited(role, **config):
    spec = masked(SPEC)
    (spec["source"] if role == "source" else spec["sinks"][0])["config"].update(config)
    return spec


def test_masks_hide_the_secrets_and_an_update_keeps_them():
    shown = json.dumps(masked(SPEC))
    assert "sesame" not in shown
    assert all(text in shown for text in ("kettles-and-pots", "text/plain", "sku", '"token"'))
    assert unmasked(masked(SPEC), SPEC) == SPEC
    update = unmasked(edited("sink", timeout_secs=1, url=HOOK["config"]["url"]), SPEC)
    assert update["sinks"] == [part("webhook", **HOOK["config"], timeout_secs=1)]


@pytest.mark.parametrize(
    "update",
    [
        edited("source", url="http://mine.test/"),
        edited("source", url="http://mine.test/?api_key=***"),
        edited("source", proxy="mine.test:1"),
        edited("source", verify_tls=False),
        edited("source", headers={"X-Team": "***", "Host": "mine.test"}),
        edited("sink", url="https://chat.test/mine"),
        edited("sink", url="https://mine.test/***"),
    ],
)
def test_a_masked_secret_follows_no_new_destination(update):
    with pytest.raises(ConfigError, match="masked value"):
        unmasked(update, SPEC)


def test_the_secrets_of_a_command_are_masked():
    argv = ["curl", "-H", "Authorization: sesame", "--token=sesame", "--api-key", "sesame", "-s"]
    spec = {"source": part("command", argv=argv), "transforms": [], "sinks": []}
    shown = masked(spec)
    assert shown["source"]["config"]["argv"] == [
        "curl",
        "-H",
        "***",
        "***",
        "--api-key",
        "***",
        "-s",
    ]
    assert unmasked(shown, spec) == spec


def test_sinks_that_look_alike_are_not_guessed_between():
    twins = SPEC | {"sinks": [HOOK, part("webhook", **HOOK["config"] | {"hmac_secret": "other"})]}
    assert unmasked(masked(twins), twins) == twins
    with pytest.raises(ConfigError, match="look alike"):
        unmasked(masked(SPEC), twins)


def test_another_address_than_loopback_needs_a_key():
    for host in ("0.0.0.0", "::", "", "10.0.0.1", "ours.test"):
        with pytest.raises(ConfigError, match="UJIN_API_KEY, or else UJIN_INSECURE=1"):
            check_exposure(host, Options.load())
        for variable in ("UJIN_API_KEY", "UJIN_INSECURE"):
            check_exposure(host, Options.load({variable: "1"}))
