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
        # scrapyd-client explains a failed build only with --debug, and then leaves its temp folder.
        command = [sys.executable, "-m", "scrapyd_client.deploy", "--debug", "--build-egg"]
        env = os.environ | {"TMPDIR": folder}
        done = subprocess.run([*command, str(egg)], capture_output=True, errors="replace", env=env)
        if done.returncode:
            # The last traceback is scrapyd-client's own, and only says that setup.py has failed.
            output = done.stderr.rpartition("Traceback (most")[0].strip() or done.stderr.strip()
            reason = output.rpartition("\n")[2] or f"the build ended with status {done.returncode}"
            raise ConfigError(f"the egg cannot be built: {reason}")
        return egg.read_bytes()


def deploy(nodes: Sequence[Node], egg: bytes, version: str) -> dict[Node, NodeReport]:
    def upload(node: Node) -> NodeReport:
        spiders = node.post("addversion", {"version": version}, egg)["spiders"]
        if (highest := node.get("listversions")["versions"][-1]) != re.sub(r"[^\w-]", "_", version):
            detail = f"but scrapyd runs the higher version {highest}"
            return NodeReport("deployed", detail, ok=False)
        return NodeReport("deployed", f"{node.project} {version}, with {spiders} spider(s)")

    return reports(nodes, upload)
