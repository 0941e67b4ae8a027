import base64
import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

from oodgate.service.app import create_app
from oodgate.service.settings import Settings
from tests.helpers import encode, files_in, run, serving

LIMITS = {"OODGATE_MAX_BODY_BYTES": "3000000", "OODGATE_MAX_BATCH_IMAGES": "20"}


@pytest.fixture(scope="module")
def client(gate_file):
    with serving(gate_file, "--device", "cpu", env=os.environ | LIMITS) as client:
        yield client


def text(data):
    return base64.b64encode(data).decode()


def test_every_way_of_asking_gives_the_same_verdict(client, gate_file, fresh, photo, tmp_path):
    photo.resize((3000, 2000)).save(tmp_path / "large.jpg")
    files = [*files_in(fresh)[::30], tmp_path / "large.jpg"]
    images = [file.read_bytes() for file in files]
    rows = map(
        json.loads, run("classify", gate_file, *files, "--device", "cpu").stdout.splitlines()
    )
    expected = [{key: value for key, value in row.items() if key != "path"} for row in rows]
    assert len(expected) == len(files)

    for form in [
        lambda image: {"content": image},
        lambda image: {"files": {"any name": image}},
        lambda image: {"json": {"image": text(image)}},
        lambda image: {"content": json.dumps({"image": text(image)}).encode("utf-8-sig")},
        lambda image: {"json": {"image": "data:;base64," + base64.encodebytes(image).decode()}},
    ]:
        assert [client.post("/classify", **form(image)).json() for image in images] == expected
    with ThreadPoolExecutor(8) as pool:
        together = pool.map(lambda image: client.post("/classify", content=image).json(), images)
    assert list(together) == expected
    for batch in [
        {"files": [("files", image) for image in images]},
        {"json": {"images": [text(image) for image in images]}},
    ]:
        assert client.post("/classify/batch", **batch).json() == {"results": expected}


def test_a_bad_image_fails_alone(client, photo):
    images = ["!", text(encode(photo)), text(b"junk"), ""]
    results = client.post("/classify/batch", json={"images": images}).json()["results"]
    assert [result.get("decision", list(result)) for result in results] == [
        ["error"],
        "reject",
        ["error"],
        ["error"],
    ]


def test_tpr_applies_to_one_request(client, photo):
    loose, usual = (
        client.post(path, content=encode(photo)).json()["threshold"]
        for path in ("/classify?tpr=0.99", "/classify")
    )
    assert loose < usual == client.get("/gate").json()["calibration"]["threshold"]


@pytest.mark.parametrize(
    ("path", "options", "status", "phrase"),
    [
        ("/classify", {}, 400, "no image"),
        ("/classify", {"content": b"junk"}, 415, "not a readable image"),
        ("/classify", {"json": {"picture": "x"}}, 422, '{"image"'),
        ("/classify", {"json": {"image": "/etc/passwd"}}, 422, "base64"),
        ("/classify", {"files": [("a", b"1"), ("b", b"2")]}, 400, "/classify/batch"),
        ("/classify", {"headers": {"content-type": "multipart/form-data"}}, 400, "boundary"),
        ("/classify", {"content": bytes(3_000_001)}, 413, "3000000 bytes"),
        ("/classify", {"content": [bytes(1_000_000)] * 4}, 413, "3000000 bytes"),
        ("/classify?tpr=2", {"content": b"x"}, 422, "tpr"),
        ("/classify?tpr=0.999", {"content": b"x"}, 422, "highest possible is 0.996"),
        ("/classify/batch?tpr=0.999", {"content": b"x"}, 422, "highest possible is 0.996"),
        ("/classify/batch", {"files": [("a", b"1")] * 21}, 413, "at most 20"),
        ("/classify/batch", {"files": [("a", (None, b"1")), ("b", b"2")]}, 400, "no file name"),
        ("/health", {}, 405, "Not Allowed"),
        ("/elsewhere", {}, 404, "/docs"),
    ],
)
def test_errors_have_one_form(client, path, options, status, phrase):
    response = client.post(path, **options)
    assert (response.status_code, list(response.json())) == (status, ["error"])
    assert phrase in response.json()["error"]


def test_information_routes(client, gate_file):
    assert client.get("/health").json() == {"status": "ok"}
    assert client.get("/ready").json() == {"status": "ready"}
    assert client.get("/gate").json() == json.loads(run("inspect", gate_file, "--json").stdout)
    classify = client.get("/openapi.json").json()["paths"]["/classify"]["post"]
    assert len(classify["requestBody"]["content"]) == 3


def test_metrics_count_requests_and_decisions(gate, photo):
    client = TestClient(create_app(gate, Settings()))
    label = client.post("/classify", content=encode(photo)).json()["label"]
    client.post("/classify")
    client.get("/no/such/path")
    samples = {
        (sample.name, *sorted(sample.labels.values())): sample.value
        for family in text_string_to_metric_families(client.get("/metrics").text)
        for sample in family.samples
    }
    assert samples["oodgate_decisions_total", *sorted([label, "reject"])] == 1
    assert samples["oodgate_requests_total", "/classify", "200"] == 1
    assert samples["oodgate_requests_total", "/classify", "400"] == 1
    assert samples["oodgate_requests_total", "404", "other"] == 1
    assert samples["oodgate_request_duration_seconds_count", "/classify"] == 2


def test_a_large_upload_stays_in_memory(gate, photo, monkeypatch):
    monkeypatch.setattr("tempfile.SpooledTemporaryFile.rollover", lambda _: pytest.fail("on disk"))
    image = encode(photo.resize((1200, 900)), "BMP")
    response = TestClient(create_app(gate, Settings())).post("/classify", files={"file": image})
    assert response.json()["decision"] == "reject"


def test_a_failing_backbone_is_not_ready(gate, photo, monkeypatch):
    client = TestClient(create_app(gate, Settings()), raise_server_exceptions=False)
    with monkeypatch.context() as patch:
        patch.setattr(gate.pipeline.runtime, "run", lambda _: 1 / 0)
        response = client.post("/classify", content=encode(photo))
        assert (response.status_code, list(response.json())) == (500, ["error"])
        assert [client.get(path).status_code for path in ("/ready", "/health")] == [503, 200]
    assert client.post("/classify", content=encode(photo)).status_code == 200
    assert client.get("/ready").status_code == 200
