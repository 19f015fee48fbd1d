"""Each hand-written kernel against the libraries that do the same, on one thread and one real lung.

    python benchmarks/kernels.py CT.nii.gz LUNGS.nii.gz [--pictologics PYTHON]

Pictologics needs Python 3.12, so it runs in an environment of its own.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import cc3d
import igraph
import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from skimage.restoration import denoise_tv_chambolle
from threadpoolctl import threadpool_limits
from timing import seconds

from tbdask.anatomy.box import Box
from tbdask.anatomy.contacts import touching
from tbdask.anatomy.extent import lung_boxes
from tbdask.anatomy.filters import blur
from tbdask.anatomy.grid import Volume
from tbdask.anatomy.resample import Resampler, millimetre_grid
from tbdask.anatomy.supervoxels import HALO, WINDOW_HU, supervoxels
from tbdask.anatomy.surface import best_region
from tbdask.graphs.descriptor import centralities, edge_weights
from tbdask.inputs.masks import read_mask
from tbdask.inputs.scans import read_scan
from tbdask.job.sections import GraphSettings
from tbdask.texture import regional, riesz
from tbdask.texture.batches import LANES
from tbdask.texture.steering import local_frames


def compare(job: str, ours, **libraries) -> None:
    own = seconds(ours)
    others = (
        f"{name} {(theirs := seconds(library)):.3f} s ({theirs / own:.1f}×)" for name, library in libraries.items()
    )
    print(f"{job}: {own:.3f} s; {', '.join(others)}")


def as_image(voxels, grid):
    image = sitk.GetImageFromArray(voxels)
    image.SetSpacing(grid.spacing_mm[::-1])
    image.SetOrigin(grid.origin_mm[::-1])
    return image


def aligned_riesz(hu, lungs) -> None:
    """The Riesz half of `regional_texture`: the 40 responses in every lung voxel, also aligned and summed."""
    coarse = riesz.coarse_bands([riesz.plane_spectra(hu)], hu.shape)
    for box, regions in lungs:
        for chunk in regional.chunks(box, GraphSettings().chunk_mm):
            if occupied := chunk.tightened(regions[chunk.within(box)]):
                block = regional.with_halo(occupied)
                fine = riesz.fine_potential(hu[block.slices])
                for batches in regional.tiles(occupied, regions[occupied.within(box)]):
                    list(riesz.moments(fine, block, coarse, batches))


def compare_riesz(hu, lungs, python: Path) -> None:
    own = seconds(lambda: aligned_riesz(hu, lungs))
    with tempfile.TemporaryDirectory() as folder:
        np.save(volume := Path(folder, "hu.npy"), hu)
        theirs = float(subprocess.check_output([python, Path(__file__).with_name("pictologics_riesz.py"), volume]))
    print(f"Riesz responses: {own:.3f} s; Pictologics {theirs:.3f} s ({theirs / own:.1f}×)")


def main(ct_file: Path, mask_file: Path, pictologics: Path | None) -> None:
    scan = read_scan(ct_file)
    mask = Volume(read_mask(mask_file, scan)[0], scan.ct.grid)
    boxes = lung_boxes(mask)
    grid = millimetre_grid(mask.grid, Box.enclosing(boxes.values()))
    ct, lungs, whole = (
        Resampler(scan.ct.voxels, mask.grid, grid),
        Resampler(mask.voxels, mask.grid, grid),
        Box.whole(grid.shape),
    )
    source, target = as_image(scan.ct.voxels, mask.grid), as_image(np.zeros(grid.shape, np.uint8), grid)
    compare(
        "Linear resampling",
        lambda: ct.linear(whole),
        SimpleITK=lambda: sitk.Resample(source, target, outputPixelType=sitk.sitkFloat32),
    )

    side = min(boxes)
    box = lungs.covering(boxes[side])
    hu, lung = ct.linear(box.grown(HALO)), lungs.nearest(box) == side
    image = sitk.GetImageFromArray(hu.clip(*WINDOW_HU))
    compare(
        "Gaussian blur",
        lambda: blur(hu[np.newaxis], 1, HALO, HALO),
        SciPy=lambda: ndimage.gaussian_filter(hu, 1, radius=HALO),
        SimpleITK=lambda: sitk.SmoothingRecursiveGaussian(image, 1),
    )
    compare("Supervoxels", lambda: supervoxels(hu, lung, 15, 100), SimpleITK=lambda: sitk.SLIC(image, [15] * 3, 100))

    # Thresholding a denoised gain gives the same region, where no voxel is closed.
    gain = np.where(lung[::3, ::3, ::3], np.float32(0.3), np.float32(-0.3))
    compare(
        "Least surface",
        lambda: best_region(gain, np.ones(gain.shape, bool), rounds=200),
        skimage=lambda: denoise_tv_chambolle(gain, weight=1, eps=0, max_num_iter=200) > 0,
    )

    regions = np.zeros(grid.shape, np.uint16)
    regions[box.slices] = cropped = supervoxels(hu, lung, 15, 100)
    compare("Contacts", lambda: touching(cropped), cc3d=lambda: cc3d.region_graph(cropped, connectivity=6))

    edges = touching(cropped) - 1
    weights = edge_weights(regional.regional_texture(ct.linear(whole), regions)["riesz_mean"], edges)
    graph = igraph.Graph(edges=edges)
    compare(
        "Centralities",
        lambda: centralities(edges, weights),
        igraph=lambda: (graph.closeness(weights=weights), graph.betweenness(weights=weights)),
    )

    if pictologics:
        covers = {side: lungs.covering(stored) for side, stored in boxes.items()}
        parcels = [
            (cover, supervoxels(ct.linear(cover.grown(HALO)), lungs.nearest(cover) == side, 15, 100))
            for side, cover in covers.items()
        ]
        compare_riesz(ct.linear(whole), parcels, pictologics)

    factors = np.random.default_rng(0).normal(size=(2000, LANES, 3, 3)).astype(np.float32)
    matrices = factors @ factors.mT
    batches, frames = matrices[..., *np.triu_indices(3)].mT.reshape(2000, -1), np.empty((2000, 9 * LANES), np.float32)
    compare("Local frames", lambda: local_frames(batches, frames), NumPy=lambda: np.linalg.eigh(matrices))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("ct", type=Path)
    parser.add_argument("lungs", type=Path)
    parser.add_argument("--pictologics", type=Path, metavar="PYTHON", help="an interpreter that has it")
    args = parser.parse_args()
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    with threadpool_limits(1):
        main(args.ct, args.lungs, args.pictologics)
