import pytest

import mdpserve as ms
from tests.deployment import deployed


@pytest.fixture(scope="session")
def server_address(tmp_path_factory):
    """One embedded stack, for the tests that do it no harm."""
    folder = tmp_path_factory.mktemp("stack")
    with deployed(folder) as deployment:
        yield deployment.start_server(data_dir=folder / "data", slots=2).address()


@pytest.fixture(scope="session")
def client(server_address):
    with ms.Client(server_address) as client:
        yield client


@pytest.fixture
def deployment(tmp_path):
    with deployed(tmp_path) as deployment:
        yield deployment
