import socket
import sys

from oodgate import Gate
from tests.helpers import assert_refused, encode, run, serving

WITHOUT_HEAVY_LIBRARIES = """
import sys

class Refuse:
    def find_spec(self, name, *_):
        if name in ("torch", "timm", "sklearn", "scipy", "huggingface_hub"):
            raise SystemExit(f"imported {name}")

sys.meta_path.insert(0, Refuse())
from oodgate.cli import main
main()
"""


def test_a_converted_gate_is_served_without_torch(gate_file, photo):
    expected = Gate.load(gate_file, device="cpu").classify(photo).model_dump()
    command = [sys.executable, "-c", WITHOUT_HEAVY_LIBRARIES]
    with serving(gate_file, "--device", "cpu", command=command) as client:
        assert client.post("/classify", content=encode(photo)).json() == expected


def test_a_taken_port(gate_file):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = run("serve", gate_file, "--port", taken.getsockname()[1])
    assert_refused(result, "is taken", "--port")


def test_a_bad_variable(monkeypatch):
    monkeypatch.setenv("OODGATE_PORT", "eighty")
    assert_refused(run("serve"), "OODGATE_PORT")
