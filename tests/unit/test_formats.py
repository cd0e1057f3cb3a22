"""What each released format stored still opens, whole."""

import json

import pytest
from pydantic import create_model

from tests.support import DATA
from ujin import SitePollable
from ujin.adapt.schedule import Schedule
from ujin.config import Config
from ujin.jobs.model import Job
from ujin.jobs.parse import Defaults, parse_target
from ujin.poll.page import PageConfig
from ujin.store.migrations import MIGRATIONS


def test_todays_format_has_a_fixture():
    assert (DATA / "formats" / f"{len(MIGRATIONS)}.db.gz").exists(), "python -m tests.formats"


@pytest.mark.parametrize(
    ("kind", "config", "signature"), json.loads((DATA / "formats" / "signatures.json").read_text())
)
def test_a_config_has_the_signature_that_format_3_stored(kind, config, signature):
    assert parse_target(kind, config, Defaults()).claim.signature == signature


def test_a_signature_depends_on_neither_the_name_of_a_class_nor_the_order_of_its_fields():
    fields = {name: (f.annotation, f) for name, f in reversed(PageConfig.model_fields.items())}
    model = create_model("Reversed", __base__=Config, **fields)
    renamed = type("Renamed", (SitePollable,), {"Config": model})
    keys = {"url": "http://127.0.0.1/", "render": True, "selectors": ["b"], "verify_tls": False}
    first, second = (Job.of(c.from_config(keys), Schedule()) for c in (SitePollable, renamed))
    assert first.claim.signature == second.claim.signature
