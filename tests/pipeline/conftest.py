import functools
import shutil

import pytest

import tbdask
from tests.pipeline.cohorts import write_cohort


@pytest.fixture(scope="session")
def run(client):
    """For the graph alone and the SVM, unless `features` and `models` say otherwise."""
    return functools.partial(tbdask.run, client=client, quiet=True, features="graph", models="svm")


@pytest.fixture(scope="session")
def finished(run, tmp_path_factory):
    """A folder with scans/, masks/ and the out/ of a run on them. Not to be changed."""
    folder = tmp_path_factory.mktemp("finished")
    run(write_cohort(folder, 3), folder / "out", masks=folder / "masks")
    return folder


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy")
