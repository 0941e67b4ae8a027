import os
import signal

from tests.helpers import encode, eventually, run, serving
from tests.servers import log_entries, metric, samples, variables


def warm_workers(client):
    return [entry["process"] for entry in log_entries(client) if "lanes" in entry]


def test_metrics_add_up_over_workers_and_their_replacements(gate_file, photo):
    image = encode(photo.resize((64, 64)))
    with serving(gate_file, "--workers", 2, env=variables()) as client:
        client.headers["Connection"] = "close"
        eventually(lambda: len(warm_workers(client)) == 2)
        # With one paused, the other takes every connection.
        for paused in warm_workers(client):
            os.kill(paused, signal.SIGSTOP)
            try:
                for _ in range(3):
                    assert client.post("/classify", content=image).status_code == 200
            finally:
                os.kill(paused, signal.SIGCONT)
        eventually(lambda: len(log_entries(client, path="/classify")) == 6)
        assert len({entry["process"] for entry in log_entries(client, path="/classify")}) == 2

        os.kill(warm_workers(client)[0], signal.SIGKILL)
        eventually(lambda: len(warm_workers(client)) == 3)
        for name in ("decisions_total", "p_value_count", "batch_size_images_sum"):
            assert metric(client, name) == 6
        assert metric(client, "requests_total", route="/classify", status="200") == 6
        assert [sample.value for sample in samples(client, "gate_info")] == [1]
        assert metric(client, "target_tpr_ratio") == 0.95
        client.process.terminate()
        assert client.process.wait(60) == 0
    assert len(log_entries(client, message="Stopped")) == 2


def test_a_worker_that_cannot_start_stops_the_service(tmp_path):
    result = run("serve", tmp_path / "missing", "--workers", 2, "--port", 0)
    assert result.returncode == 1
    assert result.stderr.startswith("Error: there is no gate file")


def test_a_worker_names_flags_in_its_messages(gate_file):
    result = run("serve", gate_file, "--workers", 2, "--port", 0, "--dtype", "int8")
    assert "--dtype auto" in result.stderr.splitlines()[-1]
