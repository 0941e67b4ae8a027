import pytest

from tests.helpers import serving
from tests.servers import variables


@pytest.fixture(scope="session")
def plain_server(gate_file):
    env = variables(max_body_bytes=3_000_000, max_batch_images=20)
    with serving(gate_file, "--device", "cpu", env=env) as client:
        yield client
