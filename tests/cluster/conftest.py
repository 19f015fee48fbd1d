import contextlib

import pytest

from tests.pipeline.cohorts import write_cohort
from tests.rig.cluster import Cluster
from tests.rig.gate import Gate
from tests.rig.outputs import assert_same_tables, assert_same_volumes, records, redone
from tests.rig.places import Folder
from tests.rig.processes import python
from tests.rig.s3 import S3Server


def inputs(cohort):
    return cohort / "scans", "--masks", cohort / "masks"


def local_run(folder, *arguments):
    with python("tbdask", "run", *arguments, "--out", folder / "out", "--workers", 2, folder=folder) as run:
        run.finish()
    return Folder(folder / "out")


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    """scans/, masks/ and labels.csv of six chests, the fewest that train a model. Not to be changed."""
    return Folder(write_cohort(tmp_path_factory.mktemp("cohort"), 6).parent)


@pytest.fixture(scope="session")
def reference(cohort, tmp_path_factory):
    """The OUT of a local run of `cohort` with masks, labels and default settings. Not to be changed."""
    return local_run(tmp_path_factory.mktemp("reference"), *inputs(cohort), "--labels", cohort / "labels.csv")


@pytest.fixture(scope="session")
def trio(tmp_path_factory):
    """The first three of `cohort`. Not to be changed."""
    return Folder(write_cohort(tmp_path_factory.mktemp("trio"), 3).parent)


@pytest.fixture(scope="session")
def trio_reference(trio, tmp_path_factory):
    """The OUT that `run` must give. Not to be changed."""
    return local_run(tmp_path_factory.mktemp("trio-reference"), *inputs(trio), "--features", "graph")


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with S3Server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture(scope="session")
def shared_gate(tmp_path_factory):
    return Gate(tmp_path_factory.mktemp("gate"))


@pytest.fixture
def gate(shared_gate):
    yield shared_gate
    shared_gate.open()


@pytest.fixture(scope="session")
def shared_cluster(s3, shared_gate, tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster"), tls=True, env=s3.env | shared_gate.env) as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    """Two workers behind TLS, with S3 credentials and the gate. The scheduler has neither."""
    shared_cluster.start()  # should an earlier test have left the scheduler dead
    return shared_cluster


@pytest.fixture
def keep():
    """Enters a process, a server or a cluster, and closes it when the test ends."""
    with contextlib.ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def out(request, tmp_path):
    """An OUT that does not exist yet: on disk, or on S3 if the parameter is "s3"."""
    if getattr(request, "param", "disk") == "s3":
        return request.getfixturevalue("s3").place()
    return Folder(tmp_path / "out")


@pytest.fixture
def tbdask(s3, keep, tmp_path):
    """Starts the command, with S3 credentials and in a working folder of its own."""

    def start(*arguments, env=None, under=()):
        return keep(python("tbdask", *arguments, folder=tmp_path, env=s3.env | (env or {}), under=under))

    return start


@pytest.fixture
def run(tbdask, trio, cluster):
    """Starts a run for the graph alone. `on` is the options that choose the cluster."""

    def start(out, *options, cohort=trio, on=cluster.options, **how):
        return tbdask("run", *inputs(cohort), "--out", out, "--features", "graph", *on, *options, **how)

    return start


@pytest.fixture
def assert_resumes(run, trio_reference):
    """Running again gives the results of an undisturbed run, with no finished stage redone."""

    def check(out, **how):
        finished = records(out)
        assert finished
        run(out, **how).finish()
        assert redone(out, finished) == set()
        assert_same_tables(out, trio_reference)
        assert_same_volumes(out, trio_reference)

    return check
