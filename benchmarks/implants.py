"""The cases of the findings benchmark. A host and a seed fix the lesions and the scanner."""

import zlib
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tbdask import phantom
from tbdask.anatomy.grid import LEFT, RIGHT, Volume
from tbdask.anatomy.lungs import segment_lungs
from tbdask.inputs.masks import read_mask
from tbdask.inputs.scans import read_scan

SEEDS = {"dev": range(1_000), "test": range(100_000, 101_000)}
# Kernels and least slice thicknesses. Five of them and three difficulties meet in every 15 seeds.
_SCANNERS = [("own", 0.0), ("sharp", 0.0), ("own", 5.0), ("soft", 0.0), ("sharp", 4.0)]


@dataclass(frozen=True)
class Host:
    """A scan, or the seed of a phantom. The `clear` sides have no disease of their own, so all is known about them."""

    source: Path | int
    clear: tuple[int, ...] = (RIGHT, LEFT)
    mask: Path | None = None
    diseased: tuple[int, ...] = ()
    """Sides that get lesions too, but can show only whether those are found."""

    @property
    def name(self) -> str:
        return f"phantom-{self.source}" if isinstance(self.source, int) else scan_name(self.source)


class Case(NamedTuple):
    ct: Volume[np.int16]
    lungs: NDArray[np.uint8]
    truth: phantom.Implanted


def scan_name(path: Path) -> str:
    return Path(path).name.removesuffix(".gz").removesuffix(".nii")


@lru_cache(maxsize=1)
def untouched(host: Host) -> tuple[Volume[np.int16], NDArray[np.uint8]]:
    """The host's CT and its true lungs."""
    if isinstance(host.source, int):
        chest = phantom.simulate_chest(host.source, spacing_mm=(1.0, 1.0, 1.0))
        return chest.ct, chest.lungs
    scan = read_scan(Path(host.source))
    return scan.ct, read_mask(host.mask, scan)[0] if host.mask else segment_lungs(scan.ct)


def difficulty(seed: int) -> phantom.Difficulty:
    return phantom.DIFFICULTIES[seed % len(phantom.DIFFICULTIES)]


def scanner(host: Host, seed: int) -> tuple[str, float]:
    """The kernel, and the slices' thickness or 0 for the host's own. Phantoms are there for their thin slices."""
    kernel, slice_mm = _SCANNERS[seed % len(_SCANNERS)]
    thicker = not isinstance(host.source, int) and slice_mm > untouched(host)[0].grid.spacing_mm[0]
    return kernel, slice_mm if thicker else 0.0


def case(host: Host, seed: int) -> Case:
    """The kernel comes last, so that it treats the lesions and the host alike."""
    rng = np.random.default_rng([seed, zlib.crc32(host.name.encode())])
    ct, lungs = untouched(host)
    kernel, slice_mm = scanner(host, seed)
    if slice_mm:
        ct, lungs = phantom.thick_slices(ct, slice_mm), phantom.thick_lungs(Volume(lungs, ct.grid), slice_mm)
    lung_ml = {side: np.count_nonzero(lungs == side) * ct.grid.voxel_ml for side in host.clear + host.diseased}
    truth = phantom.implant_lesions(ct, lungs, phantom.draw_lesions(rng, lung_ml, difficulty(seed)), rng)
    if kernel != "own":
        ct = phantom.sharp_kernel(truth.ct, rng) if kernel == "sharp" else phantom.soft_kernel(truth.ct)
        truth = replace(truth, ct=ct)
    return Case(truth.ct, lungs, truth)
