"""A real Ray cluster of two nodes, in a network namespace that has nothing but loopback."""

import json
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from oodgate import BackboneError, ImageError, OodgateError, cache
from oodgate.features import cluster
from oodgate.features.feature_cache import computation
from oodgate.gate.file import read_gate
from tests.app.features.watched import Watched
from tests.app.test_network_use import ISOLATED
from tests.helpers import SMALL_OPTIONS, files_in, run

LOOPBACK_ONLY = [*ISOLATED, "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


@pytest.fixture(scope="module")
def nodes(gate_file):
    tools = all(map(shutil.which, ["unshare", "nsenter", "ip"]))
    if not tools or subprocess.run([*LOOPBACK_ONLY, "true"], check=False).returncode:
        pytest.skip("needs Linux network namespaces")
    # Not pytest's folder, whose path is too long for Ray's sockets.
    with tempfile.TemporaryDirectory() as name:
        watched = Watched(folder := Path(name))
        for kind in ("backbones", "models"):
            shutil.copytree(cache.root() / kind, folder / "cache" / kind)
        # Without this file, the head would ask cloud metadata addresses where it runs.
        (folder / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
        watched.env |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_TMPDIR": name}
        quiet = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": "off"}
        with subprocess.Popen(
            [*LOOPBACK_ONLY, sys.executable, "-P", Path(__file__).with_name("two_nodes.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=watched.env | quiet,
        ) as holder:
            watched.option = ["--ray", holder.stdout.readline().strip()]
            watched.inside = ["nsenter", f"-t{holder.pid}", "-U", "-n", "--preserve-credentials"]
            yield watched


@pytest.fixture
def watched(nodes):
    nodes.take("decoded")
    yield nodes
    assert set(nodes.take("contacted")) <= {"127.0.0.1", "localhost"}
    assert set(nodes.take("usage")) == {"0"}


def test_a_fit_gives_the_local_gate_though_a_worker_is_killed(watched, train, gate, tmp_path):
    fit = [sys.executable, "-m", "oodgate", "fit", train, "-o", tmp_path / "gate", *SMALL_OPTIONS]
    command = [*watched.inside, *fit, *watched.option]
    with subprocess.Popen(command, env=watched.env, stdout=subprocess.PIPE, text=True) as process:
        watched.kill_reader_of(files_in(train)[125], process)
        assert "raylet" not in process.stdout.read()
    assert process.returncode == 0
    assert read_gate(tmp_path / "gate").info.gate == gate.info.gate
    # Each image notes its reader's parent, which for a worker is its node.
    parents = watched.take("decoded")
    assert len(set(parents)) == 2
    assert len(parents) > 250


def test_classify_gives_the_local_rows(watched, gate_file, gate, fresh, tmp_path):
    (tmp_path / "broken.png").write_bytes(files_in(fresh)[0].read_bytes()[:50])
    shutil.copytree(fresh / "one", tmp_path / "one")
    files = ["broken.png", "absent.png", "one"]
    options = {"prefix": watched.inside, "env": watched.env, "cwd": tmp_path}
    result = run("classify", gate_file, *files, *watched.option, **options)
    assert "2 Ray workers" in result.stderr
    assert result.stderr.endswith("Error: 2 of 72 files failed: their rows say why\n")
    rows = [json.loads(line) for line in result.stdout.splitlines()]
    local = gate.classify_many([tmp_path / row.pop("path") for row in rows])
    assert rows == [
        {"error": str(each)} if isinstance(each, ImageError) else each.model_dump()
        for each in local
    ]


def test_evaluate_gives_the_local_figures(watched, gate_file, fresh):
    evaluate = ["evaluate", gate_file, "--known", fresh, "--json"]
    spread = run(*evaluate, *watched.option, prefix=watched.inside, env=watched.env)
    assert "2 Ray workers" in spread.stderr
    assert json.loads(spread.stdout) == json.loads(run(*evaluate).stdout)


@pytest.fixture
def backbone(gate_file):
    return read_gate(gate_file).content.backbone


@pytest.mark.parametrize("address", ["", "local", "ray://127.0.0.1:10001", "127.0.0.1:99999"])
def test_what_is_not_an_address(gate, backbone, address):
    with pytest.raises(OodgateError, match="HOST:PORT"):
        cluster.Cluster(address, gate.pipeline, backbone)


def test_a_port_where_nothing_listens(gate, backbone):
    with socket.socket() as own:
        own.bind(("127.0.0.1", 0))
        with pytest.raises(OodgateError, match="ray start"):
            cluster.Cluster(f"127.0.0.1:{own.getsockname()[1]}", gate.pipeline, backbone)


def test_a_file_that_only_a_worker_lacks_stops_the_run(gate, backbone, train, monkeypatch):
    lacking = cluster.Cluster("auto", gate.pipeline, backbone)
    monkeypatch.setattr(lacking, "_spread", lambda *_, **__: [ImageError("no such file")])
    with pytest.raises(OodgateError, match="same images at the same path"):
        list(lacking.forward(files_in(train)[:1], logits=False))


def test_a_worker_with_other_libraries_is_refused(gate):
    here = computation(gate.pipeline.runtime)
    with pytest.raises(BackboneError, match=r"pillow is 9\.0, but"):
        cluster._require_alike(here | {"pillow": "9.0"}, here)
