import numpy as np
import pandas as pd
import pytest

from tbdask.anatomy.grid import LEFT, RIGHT, Volume
from tbdask.anatomy.thickness import Thickened, thickening
from tbdask.phantom import simulate_chest, thick_lungs, thick_slices
from tbdask.texture.projections import NAMES, projection_features
from tests.pipeline.cohorts import records, redone, save


@pytest.fixture(scope="module")
def chest():
    return simulate_chest(0, spacing_mm=(1.5, 1.5, 1.5), scale=0.4)


def test_a_filtered_thin_scan_has_the_texture_of_its_thick_version(run, chest, tmp_path):
    thick, out = thick_slices(chest.ct, 5), tmp_path / "out"
    masks = chest.lungs, thick_lungs(Volume(chest.lungs, chest.ct.grid), 5)
    for name, ct, mask in zip(("thin", "thick"), (chest.ct, thick), masks, strict=True):
        save(tmp_path / f"scans/{name}.nii", ct.voxels, ct.grid)
        save(tmp_path / f"masks/{name}.nii", mask, ct.grid)

    def describe(**settings):
        run(tmp_path / "scans", out, masks=tmp_path / "masks", features="graph,slices", **settings)
        return [pd.read_parquet(out / "tables" / name).set_index("scan") for name in ("nodes", "slices", "projections")]

    def gap(table, columns):
        means = table.filter(like=columns).groupby("scan").mean()
        return np.median(abs(means.loc["thin"] / means.loc["thick"] - 1))

    plain, before = describe(), records(out)
    filtered = describe(common_slice_mm=5)
    assert {stage for stage, _ in redone(out, before)} == {"supervoxels", "graph", "slices", "projections"}
    for table, columns in enumerate(["riesz_mean", "haralick"]):
        assert gap(filtered[table], columns) < gap(plain[table], columns) / 2
    for without, with_it in zip(plain, filtered, strict=True):
        pd.testing.assert_frame_equal(with_it.loc["thick"], without.loc["thick"], check_exact=True)
    blurred = Thickened(chest.ct.voxels, len(chest.lungs), thickening(1.5, 1.5, 5, resampled=False))[np.s_[:,]]
    for tables, hu in (plain, chest.ct.voxels), (filtered, blurred):
        projections = tables[2].loc["thin"].set_index("side")
        assert (tuple(projections), list(projections.index)) == (NAMES, ["right", "left"])
        np.testing.assert_array_equal(
            projections, [projection_features(hu, chest.lungs, side) for side in (RIGHT, LEFT)]
        )
