"""Builds a project's egg once, and deploys it to each node."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from ujin.errors import ConfigError
from ujin.fleet.nodes import Node, NodeReport, reports


def build_egg() -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        egg = Path(folder, "project.egg")
        # Only with --debug does it say why a build has failed, and then it leaves its folder.
        command = [sys.executable, "-m", "scrapyd_client.deploy", "--debug", "--build-egg"]
        env = os.environ | {"TMPDIR": folder}
        done = subprocess.run([*command, str(egg)], capture_output=True, errors="replace", env=env)
        if done.returncode:
            # The last traceback is scrapyd-client's own, and only says that setup.py has failed.
            said = done.stderr.rpartition("Traceback (most")[0].strip() or done.stderr.strip()
            raise ConfigError(f"the egg cannot be built: {said.splitlines()[-1]}")
        return egg.read_bytes()


def deploy(nodes: Sequence[Node], egg: bytes, version: str) -> dict[Node, NodeReport]:
    def upload(node: Node) -> NodeReport:
        spiders = node.post("addversion", {"version": version}, egg)["spiders"]
        if (highest := node.get("listversions")["versions"][-1]) != re.sub(r"[^\w-]", "_", version):
            return NodeReport(
                "deployed", f"but scrapyd runs the higher version {highest}", ok=False
            )
        return NodeReport("deployed", f"{node.project} {version}, with {spiders} spider(s)")

    return reports(nodes, upload)
