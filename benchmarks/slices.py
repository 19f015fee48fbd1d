"""Slice features against scikit-image and mahotas, on one thread and real slices. Exits with 1 if a target is missed.

python benchmarks/slices.py CT.nii.gz ...
"""

import argparse
import sys
from functools import partial
from pathlib import Path
from typing import get_args

import mahotas
import numpy as np
from skimage.feature import local_binary_pattern
from threadpoolctl import threadpool_limits
from timing import seconds

from tbdask.anatomy.lungs import segment_lungs
from tbdask.inputs.scans import read_scan
from tbdask.texture.haralick import haralick
from tbdask.texture.lbp import RADII, lbp_codes
from tbdask.texture.slices import View, grey_levels, slice_features

LBP_SPEED_UP, HARALICK_SPEED_UP = 10, 5
DIFFERING_CODES, HARALICK_ERROR = 0.005, 1e-9


def race(job: str, images, ours, theirs, target: float) -> bool:
    own, other = (sum(seconds(partial(function, image)) for image in images) for function in (ours, theirs))
    own_ms, other_ms = 1000 * own / len(images), 1000 * other / len(images)
    return verdict(
        f"{job}: {own_ms:.2f} ms a slice against {other_ms:.1f} ms, {other / own:.1f}× (at least {target}×)",
        other / own >= target,
    )


def verdict(text: str, met: bool) -> bool:
    print(f"  {text}{'' if met else ': MISSED'}")
    return met


def check_lbp(images, radius: int) -> bool:
    ours = partial(lbp_codes, radius=radius)
    theirs = partial(local_binary_pattern, P=8 * radius, R=radius, method="uniform")
    fast = race(f"LBP, R = {radius}", images, ours, theirs, LBP_SPEED_UP)
    worst = max(np.mean(ours(image) != theirs(image)) for image in images)
    text = f"  differing codes in the worst slice: {worst:.4%} (under {DIFFERING_CODES:.1%})"
    return verdict(text, worst < DIFFERING_CODES) and fast


def check_haralick(images) -> bool:
    theirs = partial(mahotas.features.haralick, return_mean=True, use_x_minus_y_variance=True)
    fast = race("Haralick", images, haralick, theirs, HARALICK_SPEED_UP)
    worst = np.max([np.abs(haralick(image) / theirs(image) - 1) for image in images])
    return verdict(f"  largest relative error: {worst:.1e} (under {HARALICK_ERROR})", worst < HARALICK_ERROR) and fast


def check_scan(path: Path, slices: int) -> bool:
    ct = read_scan(path).ct
    print(f"{path.name}: {' × '.join(map(str, ct.grid.shape))}")
    images = grey_levels(ct.voxels[np.linspace(0, len(ct.voxels) - 1, slices).astype(int)])
    met = [*(check_lbp(images, radius) for radius in RADII), check_haralick(images)]
    lungs = segment_lungs(ct)
    for view in get_args(View):
        print(f"  All features, view {view}: {seconds(partial(slice_features, ct.voxels, lungs, view)):.2f} s a scan")
    return all(met)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scans", type=Path, nargs="+")
    parser.add_argument("--slices", type=int, default=8, help="evenly spaced slices of each scan to compare on")
    args = parser.parse_args()
    with threadpool_limits(1):
        met = [check_scan(path, args.slices) for path in args.scans]
    sys.exit(0 if all(met) else 1)
