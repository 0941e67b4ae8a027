"""The example in docs/http.md under plain uvicorn: two gates mounted in one host."""

import base64
import re
import shutil
from pathlib import Path

import httpx2
import pytest
from playwright.sync_api import expect

from tests.browser import browser, open_page  # noqa: F401
from tests.helpers import encode, eventually
from tests.servers import metric, plain_uvicorn, read_answer, samples, start_post, variables

DOCS = Path(__file__).parents[4] / "docs" / "http.md"
KEY = "parts-key"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("host")


@pytest.fixture(scope="module")
def host(folder, gate_file, other_gates):
    example = re.search(r"```python\n(# main\.py.*?)```", DOCS.read_text(), re.DOTALL)[1]
    own_metric = "import prometheus_client\nprometheus_client.Counter('of_the_host', '').inc()\n"
    (folder / "main.py").write_text(example + own_metric)
    shutil.copy(gate_file, folder / "clothes.safetensors")
    shutil.copy(other_gates[0], folder / "parts.safetensors")
    (folder / "metrics").mkdir()
    # The mount must win over a root path, and a setting of `oodgate serve` must not be read.
    env = variables(root_path="/parts/static", port="tcp://a:80", reload_seconds=0.05)
    env |= {"PARTS_KEY": KEY, "PROMETHEUS_MULTIPROC_DIR": str(folder / "metrics")}
    with plain_uvicorn(folder, "main:app", env=env) as client:
        yield client


@pytest.fixture
def clothes(host):
    with httpx2.Client(base_url=host.base_url.join("/clothes"), trust_env=False, timeout=60) as it:
        yield it


@pytest.fixture
def parts(host):
    address, headers = host.base_url.join("/parts"), {"X-API-Key": KEY}
    with httpx2.Client(base_url=address, headers=headers, trust_env=False, timeout=60) as it:
        yield it


def test_verdicts_metrics_and_rejects_stay_apart(clothes, parts, folder, gate, photo):
    before = [metric(each, "decisions_total") for each in (clothes, parts)]
    image = encode(photo, "JPEG")
    tensor = {"datatype": "BYTES", "shape": [1], "data": [base64.b64encode(encode(photo)).decode()]}
    for _ in range(2):
        answer = parts.post("/v2/models/oodgate/infer", json={"inputs": [tensor]}).json()
        assert answer["model_version"] == parts.get("/gate").json()["gate"] != gate.info.gate
    assert clothes.post("/classify", content=image).json() == gate.classify(image).model_dump()

    after = [metric(each, "decisions_total") for each in (clothes, parts)]
    assert after == [before[0] + 1, before[1] + 2]
    assert [metric(each, "target_tpr_ratio") for each in (clothes, parts)] == [0.95, 0.9]
    assert not re.search("of_the_host|oodgate_app", clothes.get("/metrics").text)
    (kept,) = eventually(lambda: list(folder.glob("rejected-clothes/[!.]*")))
    assert kept.read_bytes() == image


def test_the_key_guards_only_its_own_app(host, parts):
    for path in ["/", "/docs", "/static/page.js", "/openapi.json", "/ready", "/v2/health/ready"]:
        assert host.get(f"/parts{path}").status_code == 200, path
    for path in ["/gate", "/gate/distribution", "/metrics", "/v2", "/v2/models/oodgate"]:
        answers = host.get(f"/parts{path}"), parts.get(path), host.get(f"/clothes{path}")
        assert [each.status_code for each in answers] == [401, 200, 200], path
    assert host.post("/parts/classify", content=b"x").status_code == 401
    # This is an open path's name, so it must not reach /gate by losing OODGATE_ROOT_PATH.
    assert host.get("/parts/static/gate").status_code == 404


def test_refusals_and_route_labels(host, clothes, parts):
    assert read_answer(start_post(host, b"", "/clothes/classify", length=10**9))[0] == 413
    assert "/clothes/docs" in clothes.get("/nowhere").json()["error"]
    assert host.get("/parts/gate").status_code == 401
    clothes.get("/v2/models/oodgate")
    for client, route, status in [
        (clothes, "/classify", "413"),
        (clothes, "other", "404"),
        (clothes, "/v2/models/{model}", "200"),
        (parts, "other", "401"),
    ]:
        assert metric(client, "requests_total", route=route, status=status) >= 1
    assert not samples(parts, "requests_total", status="413")


def test_documents_and_redirects_keep_the_prefix(host):
    for prefix in ("/clothes", "/parts"):
        document = host.get(f"{prefix}/openapi.json").json()
        assert document["servers"] == [{"url": prefix}]
        assert ("security" in document["paths"]["/classify"]["post"]) == (prefix == "/parts")
        assert host.get(prefix).headers["location"] == host.base_url.join(f"{prefix}/")
    assert host.get("/clothes/gate/").headers["location"] == host.base_url.join("/clothes/gate")


def test_the_page_and_the_docs(open_page, parts, photo):  # noqa: F811
    page = open_page(str(parts.base_url))
    page.get_by_label("API key").fill(KEY)
    page.keyboard.press("Enter")
    expect(page.locator("#overview > svg")).to_be_visible(timeout=30_000)
    page.set_input_files("#files", {"name": "a.png", "mimeType": "", "buffer": encode(photo)})
    expect(page.locator(".card .decision")).to_have_text("reject", timeout=30_000)
    page.get_by_role("link", name="API").click()
    expect(page.locator(".servers select")).to_have_value("/parts", timeout=30_000)


def test_each_app_follows_its_own_file(clothes, parts, folder):
    files = [folder / f"{name}.safetensors" for name in ("clothes", "parts")]

    def served():
        return [each.get("/gate").json()["gate"] for each in (clothes, parts)]

    for reloads in (1, 2):
        swapped, contents = served()[::-1], [file.read_bytes() for file in files]
        for file, content in zip(files, contents[::-1], strict=True):
            (folder / "new").write_bytes(content)
            (folder / "new").replace(file)
        for client, name in zip((clothes, parts), swapped, strict=True):
            eventually(lambda c=client, n=reloads: metric(c, "gate_reloads_total") == n)
            assert [each.labels["gate"] for each in samples(client, "gate_info")] == [name]
        assert served() == swapped
