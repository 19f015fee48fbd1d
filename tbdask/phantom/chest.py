"""A whole simulated scan: body, lungs, trees, the scanner's blur and noise, then lesions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from tbdask.anatomy.grid import Grid, Vector, Volume
from tbdask.arrays import Mask
from tbdask.phantom.body import FIELD_OF_VIEW_MM, Frame, build_body
from tbdask.phantom.drawing import Field, random_field
from tbdask.phantom.implant import implant_lesions
from tbdask.phantom.lesions import Lesion, LesionTruth
from tbdask.phantom.scanner import Look, as_hu
from tbdask.phantom.trees import add_trees

_BLUR_MM, _NOISE_HU = 0.7, 15.0


@dataclass(frozen=True)
class Chest:
    """A CT and its truth, all on one grid."""

    ct: Volume[np.int16]
    lungs: NDArray[np.uint8]
    """1 = right, 2 = left; with every lesion, without the trachea and main bronchi."""
    airways: Mask
    """The lumen of the trachea and main bronchi."""
    lesion_labels: NDArray[np.uint8]
    """Each lesion's `label`."""
    lesions: tuple[LesionTruth, ...]
    tissue: NDArray[np.uint8]
    """The lesions' `findings.results.Tissue`."""


def simulate_chest(
    seed: int, *, spacing_mm: Vector = (2.5, 1.5, 1.5), scale: float = 1.0, lesions: Sequence[Lesion] = ()
) -> Chest:
    """One person's chest. `scale` is 1 for an adult. Lesions change nothing else about a seed's chest.

    >>> chest = simulate_chest(0, scale=0.5, lesions=[Lesion("cavity", side=2)])
    >>> chest.ct.voxels.shape, chest.lesions[0].kind
    ((64, 97, 127), 'cavity')
    """
    rng = np.random.default_rng(seed)
    frame = Frame(_grid(spacing_mm, scale), scale * rng.uniform(0.9, 1.02, 3))
    hu, lungs = build_body(frame, rng)
    np.copyto(hu, _parenchyma_hu(frame, rng), where=lungs > 0)
    airways = add_trees(hu, lungs, frame, rng)
    healthy = _scanned(hu, frame.grid, rng)
    ill = implant_lesions(healthy, lungs, lesions, rng, look=Look(_BLUR_MM, _NOISE_HU))
    return Chest(ill.ct, lungs, airways, ill.labels, ill.lesions, ill.tissue)


def _grid(spacing_mm: Vector, scale: float) -> Grid:
    depth, height, width = (round(scale * mm / step) for mm, step in zip(FIELD_OF_VIEW_MM, spacing_mm, strict=True))
    return Grid((depth, height, width), spacing_mm, (-310.0 * scale, -120.0 * scale, -185.0 * scale))


def _parenchyma_hu(frame: Frame, rng: np.random.Generator) -> Field:
    """Mottled, and denser towards the back, where the lung bears its own weight."""
    _, y, _ = frame.axes
    return rng.uniform(-865, -835) - 0.25 * y + 25 * random_field(rng, frame.grid, grain_mm=1.5)


def _scanned(hu: Field, grid: Grid, rng: np.random.Generator) -> Volume[np.int16]:
    blurred = ndimage.gaussian_filter(hu, np.divide(_BLUR_MM, grid.spacing_mm))
    blurred += _NOISE_HU * rng.standard_normal(grid.shape, np.float32)
    return Volume(as_hu(blurred), grid)
