import base64
import json
import select
import urllib.error
import urllib.request

import pytest

from benchmarks.server import resident_megabytes
from tests.helpers import encode, eventually
from tests.servers import (
    connect,
    controlled,
    log_entries,
    metric,
    read_answer,
    start_post,
    switched_on,
    wait_for_queue,
)

MB = 1_000_000
# One thread gives one lane, and a pipeline four images deep, on any machine.
LIMITS = {
    "threads": 1,
    "max_queue_requests": 10,
    "max_queue_images": 60,
    "max_body_bytes": "20MB",
    "max_queue_bytes": "30MB",
}


@pytest.fixture(scope="module")
def server(gate_file, tmp_path_factory):
    with controlled(gate_file, tmp_path_factory.mktemp("control"), **LIMITS) as client:
        yield client


@pytest.fixture
def client(server):
    yield server
    for ticket in (server.folder / "passes").iterdir():
        ticket.unlink()
    wait_for_queue(server, 0)
    eventually(lambda: metric(server, "queue_bytes") == 0)
    assert not log_entries(server, level="error")


@pytest.fixture
def image(photo):
    return encode(photo.resize((64, 64)))


def start_batch(client, image, count):
    body = json.dumps({"images": [base64.b64encode(image).decode()] * count})
    return start_post(client, body.encode(), "/classify/batch")


def test_past_the_count_requests_are_refused_and_probes_answered(client, image):
    with switched_on(client.folder / "hold"):
        accepted = [start_post(client, image) for _ in range(10)]
        wait_for_queue(client, 10)
        refused = client.post("/classify", content=image)
        assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
        assert "overloaded" in refused.json()["error"]
        # Before any of the body.
        assert read_answer(start_post(client, b"", length=1000))[0] == 503
        assert [client.get(path).status_code for path in ("/health", "/ready")] == [200, 200]
    assert [read_answer(connection)[0] for connection in accepted] == [200] * 10
    assert metric(client, "requests_total", route="/classify", status="503") == 2


def test_past_the_bytes_requests_are_refused_also_when_chunked(client, image):
    with switched_on(client.folder / "hold"):
        accepted = start_post(client, image + bytes(19 * MB))
        wait_for_queue(client, 1)
        assert read_answer(start_post(client, b"", length=12 * MB))[0] == 503
        assert client.post("/classify", content=iter([bytes(MB)] * 12)).status_code == 503
        small = start_post(client, image)
        wait_for_queue(client, 2)
    assert [read_answer(each)[0] for each in (accepted, small)] == [200, 200]


def test_uploads_that_only_promise_take_no_memory(client, image):
    idle = [start_post(client, b"x", length=20 * MB) for _ in range(20)]
    assert client.post("/classify", content=image).status_code == 200
    for connection in idle:
        connection.close()


def test_a_single_image_overtakes_a_large_batch(client, image):
    with switched_on(client.folder / "hold"):
        batch = start_batch(client, image, 60)
        wait_for_queue(client, 60)
        assert read_answer(start_batch(client, image, 2))[0] == 503
        single = start_post(client, image)
        wait_for_queue(client, 61)
        for ticket in range(12):
            (client.folder / "passes" / str(ticket)).touch()
        assert read_answer(single)[0] == 200
        assert not select.select([batch], [], [], 0)[0]
    assert len(read_answer(batch)[1]["results"]) == 60


def test_work_for_callers_who_left_is_dropped(client, image):
    runs = metric(client, "batch_size_images_count")
    (client.folder / "held").unlink(missing_ok=True)
    with switched_on(client.folder / "hold"):
        staying = start_post(client, image)
        wait_for_queue(client, 1)
        eventually((client.folder / "held").exists)
        leaving = [start_batch(client, image, 40), *(start_post(client, image) for _ in range(5))]
        wait_for_queue(client, 46)
        for connection in leaving:
            connection.close()
        eventually(lambda: metric(client, "queue_images") < 46)
        # One run is allowed, so the rest of the queue can only be dropped.
        (client.folder / "passes" / "one").touch()
        assert read_answer(staying)[0] == 200
        wait_for_queue(client, 0)
    assert metric(client, "batch_size_images_count") == runs + 1
    assert metric(client, "requests_total", route="/classify/batch", status="499") == 1


def test_a_caller_who_sends_all_before_reading_sees_the_refusal(client):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with pytest.raises(urllib.error.HTTPError) as refusal:
        opener.open(f"{client.base_url}/classify", bytes(40 * MB))
    with refusal.value as answer:
        assert (answer.status, list(json.load(answer))) == (413, ["error"])


def test_no_upload_outlives_its_request(client, image):
    large = image + bytes(10 * MB)
    text = base64.b64encode(large).decode()
    junk = {"name": "image", "datatype": "BYTES", "shape": [1], "data": ["AAAA" + text]}

    def send_every_kind():
        for path, options, status in [
            ("/classify", {"content": large}, 200),
            ("/classify", {"content": large[1:]}, 415),
            ("/classify", {"files": {"file": large}}, 200),
            ("/classify", {"files": [("a", large), ("b", image)]}, 400),
            ("/classify", {"json": {"image": text}}, 200),
            ("/classify", {"json": {"picture": text}}, 422),
            ("/classify", {"content": iter([large] * 3)}, 413),
            ("/classify", {"content": b'{"images": [' + b'"",' * 5 * MB + b'""]}'}, 413),
            ("/classify/batch", {"json": {"images": [text + "!"]}}, 200),
            ("/v2/models/oodgate/infer", {"json": {"inputs": [junk]}}, 415),
            ("/v2/models/oodgate/infer", {"json": {"inputs": [junk | {"shape": "x"}]}}, 400),
        ]:
            assert client.post(path, **options).status_code == status
        start_post(client, large, length=20 * MB).close()
        eventually(lambda: metric(client, "queue_bytes") == 0)
        return resident_megabytes(client.process.pid)

    first, *_, last = (send_every_kind() for _ in range(8))
    # One kind that stayed would add 70 MB.
    assert last < first + 50


def test_endless_headers_and_other_protocols_are_refused(client):
    with connect(client) as connection:
        connection.sendall(b"GET /health HTTP/1.1\r\nX: ")
        while not select.select([connection], [], [], 0.05)[0]:
            connection.sendall(b"x" * 40_000)
        assert read_answer(connection)[0] == 431
    with connect(client) as connection:
        connection.sendall(b"\x16\x03\x01 hello")
        assert "https://" in read_answer(connection)[1]["error"]
