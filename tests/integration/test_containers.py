"""The container files, as far as they can be tried with no Docker engine."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.installs import SHIPPED, call
from tests.support import ROOT, free_port, until, write
from ujin.config.environment import Options
from ujin.fleet.nodes import Node
from ujin.web.server import check_exposure

DOCKERFILE = (ROOT / "Dockerfile").read_text()
SERVICES = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]


def test_compose_accepts_the_file():
    compose = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    flags = "-f", ROOT / "compose.yaml", "--env-file", ROOT / ".env.example"
    profiles = "--profile", "browser", "--profile", "render"
    assert sorted(call(*compose, *flags, *profiles, "config", "--services").split()) == sorted(
        SERVICES
    )
    ports = [port.split(":") for service in SERVICES.values() for port in service["ports"]]
    assert {host for host, _, _ in ports} == {"127.0.0.1"}
    assert sorted(int(port) for _, port, _ in ports) == [6800, 8900, 8901, 8902, 8911, 8912, 8913]
    used = re.findall(r"\$\{(\w+)", (ROOT / "compose.yaml").read_text())
    assert sorted(re.findall(r"^(\w+)=", (ROOT / ".env.example").read_text(), re.M)) == sorted(used)


def test_each_image_has_its_files_and_is_not_root():
    let_in = set(re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.M))
    copied = re.findall(r"^COPY (\w\S+)", DOCKERFILE, re.M)
    assert all((ROOT / path).exists() for path in copied)
    assert {*SHIPPED.split(), *(path.split("/")[0] for path in copied)} - let_in == {"scrapy.cfg"}
    for service in SERVICES.values():
        up_to_its_end = re.search(
            rf".* AS {service['build']['target']}\n.*?(?=\nFROM|$)", DOCKERFILE, re.S
        )
        assert re.findall(r"^USER (\w+)", up_to_its_end[0], re.M)[-1] == "ujin"


@pytest.mark.slow
def test_each_services_command_comes_up_healthy_with_no_key(tmp_path):
    """Here it has a folder for each mount, and a free port on loopback."""
    image = dict(
        re.findall(r"(\w+)=(\S+)", re.search(r"^ENV (.*?[^\\])$", DOCKERFILE, re.M | re.S)[1])
    )
    for name, service in {
        str(s["command"]) + str(s["environment"]): s for s in SERVICES.values()
    }.items():
        inner, port = service["ports"][0].rpartition(":")[2], str(free_port())
        root = tmp_path / port

        def here(text, inner=inner, port=port, root=root):
            text = text.replace(inner, port).replace("0.0.0.0", "127.0.0.1")
            return re.sub(r"^/", f"{root}/", re.sub(r"\$\{\w+:-\}", "", text))

        for volume in service["volumes"]:
            Path(here(volume.split(":")[1])).mkdir(parents=True)
        variables = {key: here(value) for key, value in (image | service["environment"]).items()}
        check_exposure("0.0.0.0", Options.load(variables))
        conf = (ROOT / "docker/scrapyd.conf").read_text()
        write(root / "data/scrapyd.conf", here(conf.replace("]\n", f"]\nhttp_port = {port}\n", 1)))
        write(root / "etc/scrapy.cfg", conf)
        env, log = os.environ | variables | {"XDG_CONFIG_HOME": str(root / "etc")}, root / "log"

        def is_healthy(env=env):
            check = [sys.executable, "-S", ROOT / "docker/health.py"]
            return subprocess.run(check, env=env, capture_output=True).returncode == 0

        assert not is_healthy(), name
        program, *flags = map(here, service["command"])
        command = [Path(sys.executable).with_name(program), *flags]
        with (
            log.open("wb") as output,
            subprocess.Popen(
                command, cwd=root / "data", env=env, stdout=output, stderr=output
            ) as process,
        ):
            try:
                until(
                    lambda log=log: re.search("serving on|Scrapyd .* started", log.read_text()), log
                )
                until(is_healthy, log)
                if program == "scrapyd":
                    node = Node("", f"http://127.0.0.1:{port}", "ujin")
                    assert "poll" in node.get("listspiders")["spiders"]
            finally:
                process.terminate()
        assert process.returncode in (0, -15), log.read_text()
