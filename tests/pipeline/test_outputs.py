import json

import igraph
import nibabel
import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
from nibabel.processing import resample_from_to
from scipy import ndimage
from yaozarrs import v05, validate_zarr_store

import tbdask
from tbdask.texture.regional import VECTORS, regional_texture
from tests.pipeline.cohorts import case, save, tables


def test_tables_have_the_documented_columns(finished):
    nodes, edges, descriptors = tables(finished / "out").values()
    assert list(nodes.columns[:6]) == ["scan", "node", "side", "x_mm", "y_mm", "z_mm"]
    assert [nodes.filter(like=name).shape[1] for name in VECTORS] == [28, 28, 40, 40]
    assert list(descriptors.scan) == ["s0", "s1", "s2"]
    assert list(descriptors.columns[1::51]) == [f"{name}_weight_mean" for name in VECTORS]
    assert descriptors.shape[1] == 205
    assert np.isfinite(descriptors.drop(columns="scan")).all(axis=None)
    np.testing.assert_allclose(descriptors.riesz_std_weight_mean, edges.groupby("scan").riesz_std_weight.mean())
    assert json.loads((finished / "out" / "run.json").read_text())["settings"]["graph"]["supervoxel_mm"] == 15


def test_python_gives_lazy_tables_and_volumes(finished):
    results, (chest, _) = tbdask.open(finished / "out"), case(1)
    stored = tables(finished / "out")["nodes"]
    assert results.nodes.groupby("scan").volume_ml.count().compute().to_dict() == stored.scan.value_counts().to_dict()
    ct = results.ct("s1")
    assert ct.chunks
    np.testing.assert_array_equal(ct, chest.ct.voxels)
    np.testing.assert_array_equal(results.lungs("s1"), chest.lungs)
    assert (ct.z[0], ct.y[0], ct.x[0]) == pytest.approx(chest.ct.grid.origin_mm)
    for node in stored[stored.scan == "s1"].itertuples():
        region = results.supervoxels("s1").compute() == node.node
        assert float(region.x.weighted(region.sum(["z", "y"])).mean()) == pytest.approx(node.x_mm, abs=0.01)
        assert int(region.sum()) == round(1000 * node.volume_ml)
    assert stored[stored.side == "right"].x_mm.mean() > stored[stored.side == "left"].x_mm.mean()
    with pytest.raises(tbdask.UsageError, match="No scan 's9' is done"):
        results.ct("s9")


def test_node_features_are_those_of_the_whole_volume_resampled_by_scipy(finished):
    results = tbdask.open(finished / "out")
    regions, ct = results.supervoxels("s1"), results.ct("s1")
    positions = [np.interp(regions[axis], ct[axis], np.arange(ct.sizes[axis])) for axis in "zyx"]
    hu = ndimage.map_coordinates(ct.to_numpy(), np.meshgrid(*positions, indexing="ij"), np.float32, order=1)
    nodes = results.nodes.compute().query("scan == 's1'")
    for name, expected in regional_texture(hu, regions.to_numpy()).items():
        assert np.median(abs(nodes.filter(like=name).to_numpy() / expected - 1)) < 0.005


@pytest.mark.filterwarnings("error::yaozarrs.StorageValidationWarning")
def test_volumes_are_valid_ome_zarr(finished):
    group = validate_zarr_store(finished / "out" / "volumes" / "s0.zarr")
    assert isinstance(group.ome_metadata(), v05.Image)
    assert group["labels"].ome_metadata().labels == ["lungs", "supervoxels"]
    assert isinstance(group["labels/supervoxels"].ome_metadata(), v05.LabelImage)
    assert len(list((finished / "out" / "volumes" / "s0.zarr").rglob("*"))) < 50


def test_lungs_that_touch_share_no_edge(run, tmp_path):
    chest, _ = case(0)
    hu, lungs = chest.ct.voxels.copy(), chest.lungs.copy()
    z, y, x = (round(centre) for centre in ndimage.center_of_mass(lungs > 0))
    bridge = np.s_[z - 4 : z + 8, y : y + 14]
    lungs[*bridge, x - 20 : x], lungs[*bridge, x : x + 20], hu[*bridge, x - 20 : x + 20] = 2, 1, -850
    save(tmp_path / "scan.nii", hu, chest.ct.grid)
    save(tmp_path / "mask.nii", lungs, chest.ct.grid)
    results = run(tmp_path / "scan.nii", tmp_path / "out", masks=tmp_path / "mask.nii")
    graph = results.graph("scan")
    sides = np.array(["", *graph.vs["side"]])[results.supervoxels("scan")]
    assert ((sides[..., :-1] == "left") & (sides[..., 1:] == "right")).sum() > 100, "the lungs do not touch"
    assert {(edge.source_vertex["side"], edge.target_vertex["side"]) for edge in graph.es} == {
        ("left",) * 2,
        ("right",) * 2,
    }


def test_one_lung_is_enough_and_is_flagged(run, tmp_path):
    chest, _ = case(0)
    save(tmp_path / "scan.nii", np.where(chest.lungs == 1, np.int16(30), chest.ct.voxels), chest.ct.grid)
    results = run(tmp_path / "scan.nii", tmp_path / "out")
    assert set(results.nodes.side.compute()) == {"left"}
    assert "no aerated right lung found" in results.scans["flags"][0]


def test_names_stay_text(run, tmp_path):
    chest, _ = case(0)
    names = ["007", "=1+1", "<b>[x] 肺*", "_a"]
    for name in names:
        save(tmp_path / "scans" / f"{name}.nii", chest.ct.voxels, chest.ct.grid)
    results = run(tmp_path / "scans", tmp_path / "out [1]")
    assert list(results.descriptors.scan.compute()) == list(results.scans.scan) == sorted(names)
    assert sorted(tables(tmp_path / "out [1]")["descriptors"].scan) == sorted(names)
    assert "'=1+1" in set(pd.read_csv(tmp_path / "out [1]" / "scans.csv").scan)
    assert len(tbdask.export(tmp_path / "out [1]", "graphs", tmp_path / "graphs")) == len(names)


def test_exports_lie_where_the_source_does(run, tmp_path):
    chest, _ = case(2)
    for name, voxels in (("scan", chest.ct.voxels), ("mask", 3 * (chest.lungs > 0).astype(np.uint8))):
        image = nibabel.Nifti1Image(voxels.T, chest.ct.grid.affine).as_reoriented([[1, -1], [2, 1], [0, -1]])
        nibabel.save(image, tmp_path / f"{name}.nii.gz")
    results = run(tmp_path / "scan.nii.gz", tmp_path / "out", masks=tmp_path / "mask.nii.gz")
    (mask,), (regions,), (graphml,) = (
        tbdask.export(results.path, what, tmp_path / what) for what in ("masks", "supervoxels", "graphs")
    )
    ours, source = sitk.ReadImage(mask), sitk.ReadImage(tmp_path / "scan.nii.gz")
    assert ours.IsSameImageGeometryAs(source, 1e-4, 1e-4)
    np.testing.assert_array_equal(nibabel.as_closest_canonical(nibabel.load(mask)).get_fdata().T, chest.lungs)
    inside = resample_from_to(nibabel.load(regions), nibabel.load(mask), order=0).get_fdata() > 0
    assert np.mean(inside != (nibabel.load(mask).get_fdata() > 0)) < 0.002
    graph, edges = igraph.Graph.Read_GraphML(str(graphml)), results.edges.compute()
    assert graph.get_edgelist() == list(zip(edges.source - 1, edges.target - 1, strict=True))
    np.testing.assert_allclose(graph.es["fhog_mean_weight"], edges.fhog_mean_weight)
    np.testing.assert_allclose(graph.vs["riesz_std_39"], results.nodes.riesz_std_39.compute())


def test_export_never_replaces_a_scan_unasked(copy):
    scan = (copy / "scans" / "s0.nii.gz").read_bytes()
    with pytest.raises(tbdask.UsageError, match="holds something else"):
        tbdask.export(copy / "out", "masks", copy / "scans")
    assert (copy / "scans" / "s0.nii.gz").read_bytes() == scan
    assert tbdask.export(copy / "out", "masks", copy / "new") == tbdask.export(copy / "out", "masks", copy / "new")
    assert len(tbdask.export(copy / "out", "masks", copy / "masks", overwrite=True)) == 3
