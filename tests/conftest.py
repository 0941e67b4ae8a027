import pytest
from PIL import Image
from sklearn.datasets import load_sample_image

import oodgate
from tests.helpers import SMALL, write_digits


@pytest.fixture(scope="session", autouse=True)
def model_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OODGATE_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def train(tmp_path_factory):
    return write_digits(tmp_path_factory.mktemp("train"), 0, 50)


@pytest.fixture(scope="session")
def val(tmp_path_factory):
    return write_digits(tmp_path_factory.mktemp("val"), 50, 100)


@pytest.fixture(scope="session")
def fresh(tmp_path_factory):
    return write_digits(tmp_path_factory.mktemp("fresh"), 100, 170)


@pytest.fixture(scope="session")
def photo():
    return Image.fromarray(load_sample_image("china.jpg"))


@pytest.fixture(scope="session")
def gate_file(train, tmp_path_factory):
    path = tmp_path_factory.mktemp("gate") / "digits.safetensors"
    oodgate.fit(train, path, **SMALL)
    return path


@pytest.fixture(scope="session")
def gate(gate_file):
    return oodgate.Gate.load(gate_file)
