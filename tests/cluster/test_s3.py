"""Inputs and OUT on S3, for workers that share no folder with the submitter."""

import io
import json
import sys

import pandas as pd
import pytest
from boto3.s3.transfer import TransferConfig

from tests.rig.outputs import assert_same_tables, assert_same_volumes, records, redone, statuses, tables
from tests.rig.places import Folder
from tests.rig.processes import Process, python
from tests.rig.s3 import KEY_ID, SECRET

COMPARE_IN_PYTHON = """
import sys, pandas, tbdask
one, other = map(tbdask.open, sys.argv[1:])
for name in ("scans", "measurements", "predictions", "metrics"):
    pandas.testing.assert_frame_equal(getattr(one, name), getattr(other, name), check_exact=True)
for name in ("lesions", "nodes", "edges", "descriptors"):
    pandas.testing.assert_frame_equal(getattr(one, name).compute(), getattr(other, name).compute(), check_exact=True)
for name in ("ct", "lungs", "measured_lungs", "lesion_volume", "supervoxels"):
    assert getattr(one, name)("s1").equals(getattr(other, name)("s1")), name
assert one.graph("s1").get_edgelist() == other.graph("s1").get_edgelist()
"""


@pytest.fixture(scope="module")
def on_s3(s3, shared_cluster, cohort, tmp_path_factory):
    """The OUT and the output of the reference's run, with everything on S3."""
    shared_cluster.start()
    given, out = s3.place().fill(cohort), s3.place()
    places = given / "scans", "--masks", given / "masks", "--labels", given / "labels.csv", "--out", out
    with python(
        "tbdask", "run", *places, *shared_cluster.options, folder=tmp_path_factory.mktemp("run"), env=s3.env
    ) as run:
        return out, run.finish()


def leaks(text):
    return [credential for credential in (KEY_ID, SECRET) if credential in text]


def upload_again(file):
    """In parts, which gives the same bytes another ETag."""
    where = {"Bucket": file.bucket, "Key": file.key}
    tag = file.client.head_object(**where)["ETag"]
    file.client.upload_fileobj(io.BytesIO(file.read()), **where, Config=TransferConfig(multipart_threshold=1))
    assert file.client.head_object(**where)["ETag"] != tag


def test_a_tls_cluster_on_s3_gives_the_results_of_a_local_run(on_s3, reference):
    out, _ = on_s3
    assert {"measurements.csv", "predictions.csv", "metrics.csv"} < tables(out).keys()
    assert_same_tables(out, reference)
    assert_same_volumes(out, reference)
    assert out.names() == reference.names()


def test_credentials_are_in_no_result_and_no_log(on_s3, cluster):
    out, printed = on_s3
    assert not leaks(printed + cluster.logs)
    assert not [name for name, content in out.contents().items() if leaks(content.decode("latin-1"))]


def test_a_wrong_secret_is_refused_and_not_repeated(run, s3, trio):
    out = s3.place()
    message = run(out, cohort=s3.place().fill(trio), env={"AWS_SECRET_ACCESS_KEY": f"{SECRET}x"}).finish(2)
    assert "credentials" in message
    assert "Traceback" not in message
    assert not leaks(message)
    assert not out.names()


def test_status_reads_s3(on_s3, tbdask):
    status = tbdask("status", on_s3[0]).finish()
    assert "6 scans: 6 done." in status
    assert "default, Infiltrate: AUC" in status


def test_export_reads_s3(on_s3, reference, tbdask, tmp_path):
    remote, local = Folder(tmp_path / "remote"), Folder(tmp_path / "local")
    exports = [
        tbdask("export", out, "--what", "lesions", "--to", to) for out, to in ((on_s3[0], remote), (reference, local))
    ]
    assert all("6 scans" in export.finish() for export in exports)
    assert remote.contents() == local.contents()


def test_python_reads_s3(on_s3, reference, s3, keep, tmp_path):
    comparison = keep(
        Process(sys.executable, "-c", COMPARE_IN_PYTHON, on_s3[0], reference, folder=tmp_path, env=s3.env)
    )
    assert comparison.wait() == 0, comparison.output


def test_a_model_on_s3_predicts_as_on_disk(on_s3, reference, run, s3, out, trio_reference):
    remote, local = s3.place().fill(trio_reference), out.fill(trio_reference)
    options = "--features", "graph,slices,findings", "--model"
    for prediction in [run(remote, *options, on_s3[0] / "model"), run(local, *options, reference / "model")]:
        prediction.finish()
    assert list(tables(remote)["predictions.csv"]["scan"]) == ["s0", "s1", "s2"]
    assert_same_tables(remote, local)


def test_a_manifest_with_odd_names_works_as_on_disk(tbdask, cluster, s3, trio, tmp_path):
    names = {"s0": "a b#1+2", "s1": "100%25 Лёгкие?"}
    manifest = pd.DataFrame(
        {"path": f"мои scans/{name}.nii.gz", "mask": f"masks #2/{name}.nii.gz", "patient": "P1", "timepoint": visit}
        for visit, name in enumerate(names.values())
    )
    remote, local = s3.place() / "тб 5% #1", Folder(tmp_path / "тб 5% #1")
    runs = []
    for place in (remote, local):
        (place / "list 1.csv").write(manifest.to_csv(index=False).encode())
        for scan, row in zip(names, manifest.itertuples(), strict=True):
            (place / row.path).write((trio / "scans" / f"{scan}.nii.gz").read())
            (place / row.mask).write((trio / "masks" / f"{scan}.nii.gz").read())
        runs.append(
            tbdask("run", place / "list 1.csv", "--out", place / "out", "--features", "graph", *cluster.options)
        )
    assert all("2 scans: 2 done." in run.finish() for run in runs)
    assert_same_tables(remote / "out", local / "out")
    assert remote.names() == local.names()


def test_only_what_changed_on_s3_is_redone(run, s3, cohort, trio, trio_reference, reference):
    given, out = s3.place().fill(trio), s3.place().fill(trio_reference)
    before = records(out)
    run(out, cohort=given).finish()

    upload_again(given / "scans/s0.nii.gz")
    for kind in ("scans", "masks"):
        (given / kind / "s1.nii.gz").write((cohort / kind / "s4.nii.gz").read())
        (given / kind / "s2.nii.gz").delete()
        (given / kind / "s3.nii.gz").write((cohort / kind / "s3.nii.gz").read())
    run(out, cohort=given).finish()

    assert redone(out, before) == {(stage, "s1") for stage in ("volumes", "supervoxels", "graph")}
    assert statuses(out) == {"s0": "done", "s1": "done", "s2": "missing", "s3": "done"}
    found, expected = tables(out), tables(reference)
    del found["scans.csv"]
    for table in ("nodes", "edges", "descriptors"):
        for scan, source in {"s0": "s0", "s1": "s4", "s3": "s3"}.items():
            rows, sources = (
                found.pop(f"tables/{table}/scan-{scan}.parquet"),
                expected[f"tables/{table}/scan-{source}.parquet"],
            )
            pd.testing.assert_frame_equal(rows.drop(columns="scan"), sources.drop(columns="scan"), check_exact=True)
    assert not found

    run(out, "--prune", cohort=given).finish()
    assert not [name for name in out.names() if "s2" in name]


def test_an_unrelated_or_newer_out_is_left_untouched(run, s3, trio_reference):
    unrelated, newer = s3.place(), s3.place().fill(trio_reference)
    (unrelated / "thesis/draft.txt").write(b"Someone's work")
    description = json.loads((newer / "run.json").read()) | {"format_version": 99}
    (newer / "run.json").write(json.dumps(description).encode())
    attempts = [(out, out.contents(), run(out)) for out in (unrelated, newer)]
    for (out, before, attempt), reason in zip(attempts, ("not an output folder", "format 99"), strict=True):
        assert reason in attempt.finish(2)
        assert out.contents() == before
