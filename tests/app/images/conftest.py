import pytest


@pytest.fixture(scope="session")
def small(photo):
    return photo.resize((160, 108))
