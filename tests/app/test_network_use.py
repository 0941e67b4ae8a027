"""No connection but a backbone's download, and no usage reports. Runs without any network."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from huggingface_hub.constants import HF_HUB_CACHE

from tests.helpers import SMALL_OPTIONS, assert_refused, run

ISOLATED = ["unshare", "--map-root-user", "--net"]
pytestmark = pytest.mark.skipif(
    not shutil.which("unshare") or subprocess.run([*ISOLATED, "true"], check=False).returncode != 0,
    reason="needs Linux network namespaces",
)

# As sitecustomize, this also watches the child processes from which OpenVINO reports.
WATCHER = """
import os, sys

def note(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto", "urllib.Request"):
        with open(os.environ["ATTEMPTS"], "a") as file:
            print(event, arguments, file=file)

sys.addaudithook(note)
"""


@pytest.fixture
def bare(tmp_path):
    """An empty home, and none of the variables, such as CI, that would hide a report."""
    (tmp_path / "home").mkdir()
    (tmp_path / "sitecustomize.py").write_text(WATCHER)
    return {
        "PATH": os.environ["PATH"],
        "HOME": str(tmp_path / "home"),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")])),
        "ATTEMPTS": str(tmp_path / "attempts"),
    }


def test_the_watcher_sees_an_attempt(bare, tmp_path):
    code = "import socket; socket.socket().connect_ex(('127.0.0.1', 9))"
    subprocess.run([*ISOLATED, sys.executable, "-c", code], env=bare, check=True)
    assert "socket.connect" in (tmp_path / "attempts").read_text()


@pytest.mark.usefixtures("gate_file")
@pytest.mark.parametrize("embedding", ["--embed-backbone", "--dtype=int8"])
def test_nothing_is_attempted_with_the_backbone_at_hand(bare, train, tmp_path, embedding):
    gate, cached = tmp_path / "gate", bare | {"HF_HUB_CACHE": HF_HUB_CACHE}
    options = [*SMALL_OPTIONS, embedding]
    fitted = run("fit", train, "-o", gate, *options, prefix=ISOLATED, env=cached)
    assert fitted.returncode == 0, fitted.stderr
    shutil.rmtree(tmp_path / "home" / ".cache", ignore_errors=True)
    classified = run("classify", gate, train / "one", prefix=ISOLATED, env=bare)
    assert json.loads(classified.stdout.splitlines()[0])["label"] == "one"
    assert not (tmp_path / "attempts").exists()
    assert not (tmp_path / "home" / "intel").exists()


def test_a_missing_backbone_without_a_network(bare, train, tmp_path):
    result = run("fit", train, "-o", tmp_path / "gate", prefix=ISOLATED, env=bare)
    assert_refused(result, "not cached", "network")
