import base64
import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest
from fastapi.testclient import TestClient

from oodgate import BackboneError, create_app
from oodgate.options import argument
from tests.helpers import encode, files_in, run
from tests.servers import metric, samples

FORM = {"content-type": "multipart/form-data; boundary=b"}
CUT_OFF = b'--b\r\nContent-Disposition: form-data; name="a"; filename="a"\r\n\r\nGIF89a'


@pytest.fixture
def client(plain_server):
    return plain_server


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


def test_a_request_with_a_tpr_scores_its_image_once(gate, photo, monkeypatch):
    client, expected = TestClient(create_app(gate)), gate.classify(photo, tpr=0.5)
    score = Mock(wraps=gate.scorer.score)
    monkeypatch.setattr(
        gate, "scorer", Mock(wraps=gate.scorer, score=score, detector=gate.scorer.detector)
    )
    assert client.post("/classify?tpr=0.5", content=encode(photo)).json() == expected.model_dump()
    assert score.call_count == 1


def test_advice_for_the_operator_goes_to_the_log_only(gate, photo, monkeypatch, caplog):
    client, advice = TestClient(create_app(gate)), f"try {argument('dtype', 'fp32')}"
    monkeypatch.setattr(gate, "verdict", Mock(side_effect=BackboneError(advice)))
    image = {"datatype": "BYTES", "shape": [1], "data": [text(encode(photo))]}
    for path, body, status in [
        ("/classify", {"image": image["data"][0]}, 500),
        ("/classify/batch", {"images": image["data"]}, 200),
        ("/v2/models/oodgate/infer", {"inputs": [image]}, 500),
    ]:
        caplog.clear()
        response = client.post(path, json=body)
        assert (response.status_code, "log has the cause" in response.text) == (status, True)
        assert "dtype" not in response.text
        assert advice in caplog.text


@pytest.mark.parametrize(
    ("path", "options", "status", "phrase"),
    [
        ("/classify", {}, 400, "no image"),
        ("/classify", {"content": b"junk"}, 415, "not a readable image"),
        ("/classify", {"json": {"picture": "x"}}, 422, '{"image"'),
        ("/classify", {"json": {"image": "/etc/passwd"}}, 422, "base64"),
        ("/classify", {"json": {"image": "http://127.0.0.1/a.jpg"}}, 422, "fetches no URL"),
        ("/classify", {"json": {"image": "AAAA", "tpr": 0.9}}, 422, "?tpr="),
        ("/classify", {"files": {"a": b"1"}, "data": {"tpr": "0.9"}}, 422, "?tpr="),
        ("/classify", {"files": [("a", b"1"), ("b", b"2")]}, 400, "/classify/batch"),
        ("/classify", {"json": {"images": ["AAAA", "AAAA"]}}, 400, "/classify/batch"),
        ("/classify", {"content": b"[" * 100_000}, 422, '{"image"'),
        ("/classify", {"content": CUT_OFF, "headers": FORM}, 400, "closing boundary"),
        ("/classify", {"content": b"GIF89a", "headers": FORM}, 400, "not multipart"),
        ("/classify", {"files": {"a": (None, b"a.jpg")}}, 400, "-F file=@"),
        ("/classify/batch", {"json": {"images": []}}, 400, "no image"),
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


def test_metrics_count_requests_decisions_and_stages(gate, photo):
    client = TestClient(create_app(gate))
    label = client.post("/classify", content=encode(photo)).json()["label"]
    client.post("/classify")
    client.get("/no/such/path")
    assert metric(client, "decisions_total", label=label, decision="reject") == 1
    assert len(samples(client, "decisions_total")) == 2 * len(gate.info.labels)
    for route, status in [("/classify", "200"), ("/classify", "400"), ("other", "404")]:
        assert metric(client, "requests_total", route=route, status=status) == 1
    assert metric(client, "request_duration_seconds_count", route="/classify") == 2
    for stage in ("upload", "queue", "decode", "model", "score"):
        assert metric(client, "stage_duration_seconds_sum", stage=stage) > 0
    assert metric(client, "p_value_bucket", le="0.005") == 1
    assert metric(client, "baseline_reject_ratio") == 0.05


def test_metrics_follow_the_naming_rules(client):
    if not shutil.which("promtool"):
        pytest.skip("needs Prometheus's promtool")
    check = ["promtool", "check", "metrics"]
    result = subprocess.run(check, input=client.get("/metrics").content, capture_output=True)
    assert result.returncode == 0, result.stderr


def test_a_large_upload_stays_in_memory(gate, photo):
    client, opened = TestClient(create_app(gate)), []
    image = encode(photo.resize((1200, 900)), "BMP")
    client.post("/classify", files={"file": image})
    # An audit hook cannot be removed, so it only notes, and only while `opened` is empty.
    sys.addaudithook(
        lambda event, details: event == "open" and not opened and opened.append(details)
    )
    response = client.post("/classify", files={"file": image})
    opened.append("nothing")
    assert (response.json()["decision"], opened) == ("reject", ["nothing"])


def test_curl(client, gate, photo, tmp_path):
    photo.save(tmp_path / "a.jpg")
    expected = client.post("/classify", content=(tmp_path / "a.jpg").read_bytes()).json()
    for options in [
        ["--data-binary", "@a.jpg"],
        ["--data-binary", "@a.jpg", "-H", "Transfer-Encoding: chunked"],
        ["-F", "photo=@a.jpg;type=text/plain", "-F", "note=hello"],
        ["-F", "photo=<a.jpg"],
    ]:
        command = ["curl", "-s", "--noproxy", "*", *options, f"{client.base_url}/classify"]
        assert json.loads(subprocess.check_output(command, cwd=tmp_path)) == expected
