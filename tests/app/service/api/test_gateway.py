"""One server, set up as behind a gateway: a key, a prefix, a folder for rejects, short timers."""

import base64

import pytest

from tests.helpers import encode, eventually, files_in, serving
from tests.servers import connect, log_entries, metric, read_answer, start_post, variables

KEY = "s3cret-key"


@pytest.fixture(scope="module")
def server(gate_file, tmp_path_factory):
    rejects = tmp_path_factory.mktemp("kept") / "rejects"
    env = variables(
        api_key=KEY + "\n",
        root_path="tools/ood/",
        rejects_dir=rejects,
        baseline_reject_rate=0.24,
        upload_seconds=1,
        keep_alive_seconds=1,
    )
    with serving(gate_file, env=env) as client:
        client.rejects = rejects
        # Or a request could meet the end of the short keep-alive.
        client.headers["Connection"] = "close"
        yield client
    assert KEY not in "".join(client.log)


@pytest.fixture
def client(server):
    server.headers["X-API-Key"] = KEY
    yield server
    del server.headers["X-API-Key"]


@pytest.mark.parametrize("prefix", ["", "/tools/ood"])
def test_the_key_guards_all_but_probes_and_the_page(server, prefix):
    for path in [
        *("/", "/docs", "/static/page.js", "/openapi.json", "/health", "/ready"),
        *("/v2/health/live", "/v2/health/ready", "/v2/models/oodgate/ready"),
    ]:
        assert server.get(prefix + path).status_code == 200, path
    for path in ["/gate", "/gate/distribution", "/metrics", "/v2", "/v2/models/oodgate"]:
        for headers, status in [
            ({}, 401),
            ({"X-API-Key": KEY[:-1]}, 401),
            ({"X-API-Key": "schlüssel".encode()}, 401),
            ({"Authorization": f"Basic {KEY}"}, 401),
            ({"Authorization": f"bearer {KEY}"}, 200),
            ({"Authorization": "Bearer the-gateway's-own", "X-API-Key": KEY}, 200),
        ]:
            assert server.get(prefix + path, headers=headers).status_code == status, path
    for path in ["/classify", f"/classify/batch?key={KEY}", "/v2/models/oodgate/infer"]:
        response = server.post(prefix + path, content=b"x")
        assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer")


def test_documents_and_redirects_keep_the_prefix(client):
    document = client.get("/openapi.json").json()
    assert document["servers"] == [{"url": "/tools/ood"}]
    assert document["paths"]["/classify"]["post"]["security"]
    assert "security" not in document["paths"]["/ready"]["get"]
    forwarded = {"Host": "example.org", "X-Forwarded-Proto": "https"}
    for path, target in {"/gate/": "/tools/ood/gate", "/tools/ood": "/tools/ood/"}.items():
        location = client.get(path, headers=forwarded).headers["location"]
        assert location == f"https://example.org{target}"


def test_the_log_has_the_request_id_and_the_forwarded_caller(client):
    headers = {"X-Request-ID": "abc-1", "X-Forwarded-For": "203.0.113.7"}
    response = client.post("/classify", content=b"private words", headers=headers)
    assert response.headers["x-request-id"] == "abc-1"
    (entry,) = eventually(lambda: log_entries(client, request_id="abc-1"))
    assert (entry["client"], entry["path"], entry["status"]) == ("203.0.113.7", "/classify", 415)
    assert "private" not in "".join(client.log)

    made = client.get('/a%0A"b', headers={"X-Request-ID": '"}{'}).headers["x-request-id"]
    assert len(made) == 32
    assert eventually(lambda: log_entries(client, request_id=made))[0]["path"] == '/a\n"b'


def test_decisions_count_and_rejects_are_kept_at_the_gates_own_threshold(
    client, gate, fresh, photo
):
    known = next(file for file in files_in(fresh) if 0.2 < gate.classify(file).p_value < 0.8)
    strict = client.post("/classify?tpr=0.1", content=known.read_bytes())
    assert strict.json()["decision"] == "reject"
    unknown = encode(photo, "JPEG")
    client.post("/classify/batch", json={"images": [base64.b64encode(unknown).decode()] * 2})
    counts = [metric(client, "decisions_total", decision=each) for each in ("accept", "reject")]
    assert counts == [1, 2]
    assert metric(client, "baseline_reject_ratio") == 0.24
    (kept,) = eventually(lambda: list(client.rejects.glob("[!.]*")))
    assert (kept.suffix, kept.read_bytes()) == (".jpeg", unknown)


def test_slow_callers_time_out(client):
    silent, halfway = connect(client), connect(client)
    halfway.sendall(b"POST /classify HTTP/1.1\r\n")
    refused = start_post(client, b"x", length=100)
    slow = start_post(client, b"x", length=100, headers=f"X-API-Key: {KEY}\r\n")
    assert refused.recv(1000).startswith(b"HTTP/1.1 401")
    refused.sendall(b"more")
    status, answer = read_answer(slow)
    assert (status, "took over 1 s" in answer["error"]) == (408, True)
    for connection in (silent, halfway, refused):
        with connection, connection.makefile("rb") as rest:
            assert b"HTTP" not in rest.read()
