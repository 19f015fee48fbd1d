"""Formats that take more than one plain read, on S3."""

import SimpleITK

from tests.inputs import dicoms
from tests.rig.outputs import records, redone, statuses, tables
from tests.rig.places import Folder
from tests.rig.s3 import KEY_ID, SECRET


def test_dicom_a_zip_and_a_detached_header_read_as_on_a_disk(tbdask, s3, cluster, trio, tmp_path):
    scans = tmp_path / "scans"
    dicoms.write(scans / "loose", dicoms.series(study=1))
    dicoms.write(scans / "packed", dicoms.series(study=2))
    dicoms.zipped(scans / "packed")
    SimpleITK.WriteImage(SimpleITK.ReadImage(str(trio / "scans/s0.nii.gz")), scans / "detached.mhd", True)
    given, on_s3, on_disk = s3.place().fill(Folder(scans)), s3.place(), Folder(tmp_path / "out")
    for folder in ("a", "b", "c"):  # as a console marks new folders
        (given / f"{folder}/").write(b"")
    as_echoed = {"AWS_ACCESS_KEY_ID": f"{KEY_ID}\n", "AWS_SECRET_ACCESS_KEY": f"{SECRET}\n"}

    def run(source, out):
        return tbdask("run", source, "--out", out, "--features", "graph", *cluster.options, env=as_echoed).finish()

    run(scans, on_disk)
    assert not dicoms.leaks(run(given, on_s3))
    assert statuses(on_s3) == dict.fromkeys(("detached", "loose", "packed"), "done")
    assert tables(on_s3).keys() == tables(on_disk).keys()
    assert all(table.equals(tables(on_disk)[name]) for name, table in tables(on_s3).items())
    before = records(on_s3)
    run(given, on_s3)
    assert not redone(on_s3, before)
