import contextlib

import pytest

from tests.pipeline.cohorts import write_cohort
from tests.rig.places import Folder
from tests.rig.processes import python
from tests.rig.s3 import S3Server

pytest.register_assert_rewrite("tests.rig.outputs")


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    """scans/, masks/ and labels.csv of six chests, the fewest that train a model. Not to be changed."""
    return Folder(write_cohort(tmp_path_factory.mktemp("cohort"), 6).parent)


@pytest.fixture(scope="session")
def reference(cohort, tmp_path_factory):
    """The OUT of a local run of `cohort` with masks, labels and default settings. Not to be changed."""
    folder = tmp_path_factory.mktemp("reference")
    inputs = cohort / "scans", "--masks", cohort / "masks", "--labels", cohort / "labels.csv"
    with python("tbdask", "run", *inputs, "--out", folder / "out", "--workers", 2, folder=folder) as run:
        run.finish()
    return Folder(folder / "out")


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with S3Server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def keep():
    """Enters a process, a server or a cluster, and closes it when the test ends."""
    with contextlib.ExitStack() as stack:
        yield stack.enter_context
