import itertools
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import oodgate
from tests.helpers import encode, eventually, files_in
from tests.servers import (
    connect,
    controlled,
    log_entries,
    metric,
    read_answer,
    samples,
    start_post,
    switched_on,
    wait_for_queue,
)


def statuses(client, *paths):
    return [client.get(path).status_code for path in paths or ("/ready", "/health")]


def test_from_cold_through_a_fault_to_the_last_answer(gate_file, photo, tmp_path):
    image = encode(photo)
    (tmp_path / "hold").touch()
    settings = {"drain_seconds": 3, "reload_seconds": 0.05}
    with controlled(gate_file, tmp_path, warm=False, **settings) as client:
        assert statuses(client, "/ready", "/v2/health/ready", "/gate") == [503] * 3
        assert statuses(client, "/health", "/metrics", "/") == [200] * 3
        assert "loading" in client.post("/classify", content=image).json()["error"]
        (tmp_path / "hold").unlink()
        eventually(lambda: statuses(client) == [200, 200])

        with switched_on(tmp_path / "fault"):
            response = client.post("/classify", content=image)
            assert (response.status_code, list(response.json())) == (500, ["error"])
            assert "log has the cause" in response.json()["error"]
            assert statuses(client) == [503, 200]
        eventually(lambda: statuses(client) == [200, 200])
        assert "fell off the bus" in log_entries(client, level="error")[0]["traceback"]

        with switched_on(tmp_path / "hold"):
            accepted = [start_post(client, image) for _ in range(12)]
            uploading = start_post(client, image[:100], length=len(image))
            wait_for_queue(client, 12)
            client.process.terminate()
            eventually(lambda: statuses(client) == [503, 200])
            accepted.append(start_post(client, image))
            eventually(lambda: is_closed(client))
            uploading.sendall(image[100:])
        assert [read_answer(each)[0] for each in (*accepted, uploading)] == [200] * 14
        assert client.process.wait(60) == 0


def is_closed(client):
    try:
        connect(client).close()
    except ConnectionError:
        return True
    return False


def test_gates_are_swapped_under_load(gate_file, other_gates, fresh, tmp_path):
    same, resized = other_gates
    images = [file.read_bytes() for file in files_in(fresh)[::90]]
    names, expected = {}, {}
    for path in (gate_file, same, resized):
        gate = oodgate.Gate.load(path, device="cpu")
        names[path] = gate.info.gate
        expected[gate.info.gate] = [each.model_dump() for each in gate.classify_many(images)]

    versions = itertools.count()
    served = tmp_path / "gate.safetensors"

    def mount(source):
        """As Kubernetes does: the file links through a link to a folder, which is swapped."""
        (folder := tmp_path / f"..{next(versions)}").mkdir()
        shutil.copy2(source, folder / served.name)
        (tmp_path / "..new").symlink_to(folder)
        (tmp_path / "..new").replace(tmp_path / "..data")

    def rename(source):
        shutil.copy2(source, tmp_path / "new")
        (tmp_path / "new").replace(served)

    mount(gate_file)
    served.symlink_to(tmp_path / "..data" / served.name)
    seen, done = set(), threading.Event()

    def keep_asking(client):
        while not done.is_set():
            response = client.post("/classify/batch", files=[("a", image) for image in images])
            results = response.json()["results"]
            assert results == expected[results[0]["gate"]]
            seen.add(results[0]["gate"])

    def wait_for(source):
        seen.clear()
        eventually(lambda: names[source] in seen or any(caller.done() for caller in callers))
        assert [each.labels["gate"] for each in samples(client, "gate_info")] == [names[source]]

    with (
        controlled(served, tmp_path, reload_seconds=0.05) as client,
        ThreadPoolExecutor(2) as pool,
    ):
        callers = [pool.submit(keep_asking, client) for _ in range(2)]
        try:
            mount(same)
            wait_for(same)
            assert metric(client, "baseline_reject_ratio") == 0.1
            rename(gate_file)
            wait_for(gate_file)
            for failures, spoil in enumerate([lambda: served.write_text("?"), served.unlink], 1):
                spoil()
                eventually(
                    lambda n=failures: metric(client, "gate_reloads_total", result="failure") >= n
                )
                wait_for(gate_file)
                assert statuses(client) == [200, 200]
            rename(resized)
            wait_for(resized)
        finally:
            done.set()
        for caller in callers:
            caller.result()
    reloads = [entry for entry in log_entries(client) if "backbone_reused" in entry]
    assert [entry["backbone_reused"] for entry in reloads] == [True, True, False]
    assert "is damaged" in log_entries(client, level="error")[0]["message"]
