import pytest

import oodgate
from tests.helpers import SMALL, serving, write_digits
from tests.servers import variables


@pytest.fixture(scope="session")
def plain_server(gate_file):
    env = variables(max_body_bytes=3_000_000, max_batch_images=20)
    with serving(gate_file, "--device", "cpu", env=env) as client:
        yield client


@pytest.fixture(scope="session")
def other_gates(tmp_path_factory):
    """Other classes on the same backbone, and on another input size."""
    folder = tmp_path_factory.mktemp("others")
    data = write_digits(folder / "data", 0, 15, [7, 8])
    oodgate.fit(data, folder / "same", **SMALL, tpr=0.9)
    oodgate.fit(data, folder / "resized", **SMALL | {"image_size": 32})
    return folder / "same", folder / "resized"
