import locale
import os
from pathlib import Path

import pytest

from tbdask.pipeline.cluster import local_cluster


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Where tests run in two processes, one has the cluster, and no file's fixtures are made twice."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group("cluster" if "client" in item.fixturenames else item.path.name))


@pytest.fixture(autouse=True)
def _keep_the_locale():
    """SimpleITK leaves it at C after it has written DICOM."""
    before = locale.setlocale(locale.LC_ALL)
    yield
    locale.setlocale(locale.LC_ALL, before)


@pytest.fixture(scope="session")
def test_data():
    """The folder of real CTs (ct/) and IBSI reference responses (ibsi/)."""
    if not (folder := os.environ.get("TBDASK_TEST_DATA")):
        pytest.skip("TBDASK_TEST_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def client():
    with local_cluster(workers=2) as client:
        yield client
