import gc
import inspect
import logging
import shutil
import signal
import threading
import warnings

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from oodgate import Gate, GateError, OodgateError, create_app
from oodgate.service.settings import AppSettings
from tests.helpers import encode, eventually
from tests.servers import metric, plain_uvicorn, variables


@pytest.fixture
def new_threads():
    before = set(threading.enumerate())
    return lambda: {
        each.name for each in set(threading.enumerate()) - before if "oodgate" in each.name
    }


def test_plain_uvicorn_serves_it_and_writes_the_last_rejects(gate_file, photo, tmp_path):
    env = variables(gate=gate_file, rejects_dir="rejects")
    with plain_uvicorn(tmp_path, "--factory", "oodgate:create_app", env=env) as client:
        assert client.post("/classify", content=encode(photo)).json()["decision"] == "reject"
    assert len(list(tmp_path.glob("rejects/*.png"))) == 1


def test_threads_end_at_shutdown_and_start_again(gate_file, photo, tmp_path, new_threads):
    app = create_app(gate_file, rejects_dir=tmp_path)
    for _ in range(2):
        with TestClient(app) as client:
            assert client.post("/classify", content=encode(photo)).status_code == 200
            assert new_threads() > {"oodgate-reload", "oodgate-rejects"}
        assert not new_threads()


def test_threads_end_when_a_mounted_app_is_dropped(gate_file, photo, tmp_path, new_threads):
    host = FastAPI()
    host.mount("/a", create_app(gate_file, rejects_dir=tmp_path))
    assert TestClient(host).post("/a/classify", content=encode(photo)).status_code == 200
    del host
    eventually(lambda: gc.collect() >= 0 and not new_threads(), 30)
    assert len(list(tmp_path.glob("*.png"))) == 1


def test_a_loaded_gate_is_reloaded_and_never_closed(gate_file, other_gates, photo, tmp_path):
    with Gate.load(shutil.copy(gate_file, tmp_path / "gate")) as gate:
        # The file changes before the app exists. The first new gate shares the user's model.
        for other in other_gates:
            shutil.copy(other, gate.path)
            with TestClient(create_app(gate, reload_seconds=0.02)) as client:
                eventually(lambda: metric(client, "gate_reloads_total", result="success"))
                assert client.get("/gate").json()["labels"] == ["eight", "seven"]
            assert gate.classify(photo).gate == gate.info.gate


def test_a_gate_without_a_file_that_its_owner_closes(gate_file, photo):
    with Gate.load(gate_file) as gate:
        gate.path = None
        client = TestClient(create_app(gate))
        assert client.post("/classify", content=encode(photo)).status_code == 200
    for _ in range(gate.pipeline.depth + 1):
        assert client.post("/classify", content=encode(photo)).status_code == 503
    with pytest.raises(OodgateError, match="closed"):
        create_app(gate)


def test_queues_and_metrics_are_each_apps_own(gate, photo):
    full, other = (create_app(gate, max_queue_requests=1) for _ in range(2))
    full.state.service.admission.admit(1)
    for app, status, queued in [(full, 503, 1), (other, 200, 0)]:
        assert TestClient(app).post("/classify", content=encode(photo)).status_code == status
        assert metric(TestClient(app), "queue_images") == queued


@pytest.mark.parametrize("gateway", ["", "/edge"])
def test_a_mount_with_a_parameter_behind_a_gateway(gate, gateway):
    host = FastAPI()
    host.mount("/{version}", create_app(gate, api_key="key"))
    # This mount is named like an open path.
    client, prefix = TestClient(host, root_path="/edge"), f"{gateway}/static"
    assert client.get(f"{prefix}/gate").status_code == 401
    assert client.get(f"{prefix}/gate", headers={"X-API-Key": "key"}).status_code == 200
    assert client.get(f"{prefix}/v2/models/oodgate/ready").status_code == 200
    assert client.get(f"{prefix}/openapi.json").json()["servers"] == [{"url": "/edge/static"}]


def test_the_hosts_state_is_left_alone(gate, gate_file, photo):
    def state():
        loggers = [logging.getLogger(name) for name in ("", "oodgate", "PIL", "python_multipart")]
        return (
            [(each.level, each.propagate, list(each.handlers)) for each in loggers],
            (list(warnings.filters), warnings.showwarning),
            (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()),
            [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        )

    before = state()
    with TestClient(create_app(gate_file)) as client:
        client.post("/classify", content=encode(photo))
        assert state() == before


def test_bad_arguments(gate, tmp_path, new_threads):
    with pytest.raises(GateError, match="no gate file"):
        create_app(tmp_path / "missing", rejects_dir=tmp_path)
    with pytest.raises(OodgateError, match="max_batch_images"):
        create_app(gate, max_batch_images=0)
    with pytest.raises(OodgateError, match="cannot be blank"):
        create_app(gate, api_key="")
    with pytest.raises(OodgateError, match=r"Gate\.load"):
        create_app(gate, dtype="fp32")
    assert not new_threads()


def test_every_setting_is_a_documented_parameter():
    assert set(inspect.signature(create_app).parameters) == set(AppSettings.model_fields)
    assert all(f" {name}: " in create_app.__doc__ for name in AppSettings.model_fields)
