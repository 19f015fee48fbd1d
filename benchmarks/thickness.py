"""How far a scan's texture is from that of its own thick version, with and without `common_slice_mm`.

python benchmarks/thickness.py SCAN SLICE_MM...
"""

import sys
from pathlib import Path

import numpy as np

from tbdask.anatomy.box import Box
from tbdask.anatomy.grid import RIGHT, Volume
from tbdask.anatomy.lungs import segment_lungs
from tbdask.anatomy.resample import Resampler, millimetre_grid
from tbdask.anatomy.supervoxels import HALO, supervoxels
from tbdask.anatomy.thickness import Thickened, thickening
from tbdask.inputs.scans import read_scan
from tbdask.phantom import thick_slices
from tbdask.texture.projections import projection_features
from tbdask.texture.regional import regional_texture
from tbdask.texture.slices import FAMILIES, slice_features


def main(path, thicknesses):
    scan = read_scan(Path(path))
    ct, lung = scan.ct, (segment_lungs(scan.ct) == RIGHT).astype(np.uint8)
    grid = millimetre_grid(ct.grid, Box.whole(lung.shape).tightened(lung))
    box = Box.whole(grid.shape)
    inside = Resampler(lung, ct.grid, grid).nearest(box) > 0
    regions = supervoxels(Resampler(ct.voxels, ct.grid, grid).linear(box.grown(HALO)), inside, 15, 100)

    def describe(volume, for_graph=None):
        resampled = Resampler(for_graph or volume.voxels, volume.grid, grid).linear(box)
        mask = Resampler(lung, ct.grid, volume.grid).nearest(Box.whole(volume.grid.shape))
        slices = slice_features(volume.voxels, mask, "lungs")
        means = np.average(slices.values, axis=0, weights=slices.pixels)
        families = np.split(means, np.cumsum([len(names) for names in FAMILIES.values()])[:-1])
        found = regional_texture(resampled, regions) | dict(zip(FAMILIES, families, strict=True))
        return found | {"projections": projection_features(volume.voxels, mask, RIGHT)}

    plain = describe(ct)
    for wanted_mm in thicknesses:
        thick = describe(thick_slices(ct, wanted_mm))
        for_slices, for_graph = (
            Thickened(ct.voxels, len(lung), thickening(scan.slice_mm, ct.grid.spacing_mm[0], wanted_mm, resampled))
            for resampled in (False, True)
        )
        filtered = describe(Volume(for_slices[Box.whole(lung.shape).slices], ct.grid), for_graph)
        print(f"{scan.slice_mm:g} mm against {wanted_mm:g} mm. Median difference, without and with the filter:")
        for name, expected in thick.items():
            print(f"  {name:12}", " | ".join(difference(name, found[name], expected) for found in (plain, filtered)))


def difference(name, found, expected):
    if name == "projections":
        return f"{np.median(abs(found - expected)):.1f} HU"
    if expected.ndim == 2:
        return f"{percent(found, expected)} by node, {percent(found.mean(0), expected.mean(0))} of means"
    return percent(found, expected)


def percent(found, expected):
    return f"{np.median(abs(found[expected != 0] / expected[expected != 0] - 1)):.1%}"


if __name__ == "__main__":
    main(sys.argv[1], list(map(float, sys.argv[2:])))
