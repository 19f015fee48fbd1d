"""Whether a mask lies on a scan's lungs.

How much of the mask is aerated does not say: a consolidated lung scores lower than a mirrored mask does.
But a true mask already holds the aerated lung, so no mirroring or shifting of it scores clearly higher.
"""

from dataclasses import dataclass
from itertools import combinations, permutations

import numpy as np
from numpy.typing import NDArray

from tbdask.anatomy.air import AERATED_HU
from tbdask.anatomy.grid import Grid, SourceGrid, Volume
from tbdask.anatomy.placement import from_source_grid
from tbdask.arrays import Mask
from tbdask.errors import ScanError
from tbdask.inputs.survey import inner_gas, survey_grid
from tbdask.locations import Location

# A true mask of healthy lungs is over 90% aerated. Undoing a mirroring raises a mask's share by a factor of 1.1 to 1.5,
# or less if one lung is solid. Shifts of a few millimetres are mere sloppiness.
_GOOD_FIT = 0.9
_DOUBTFUL_GAIN = 1.02
_TOLERATED_GAIN = {"mirrored": 1.08, "shifted": 1.15}
_FIX = "Check that it is this scan's lung mask and save it with the scan's header, or remove it to segment the scan."


@dataclass(frozen=True)
class Landmarks:
    """A scan's body and the gas inside it, on a coarse grid."""

    grid: Grid
    body: Mask
    gas: Mask

    @classmethod
    def of(cls, ct: Volume[np.int16]) -> Landmarks:
        grid = survey_grid(ct.grid)
        hu = from_source_grid(ct.voxels.T, SourceGrid.of(ct.grid.shape[::-1], ct.grid.affine), grid).voxels
        return cls(grid, hu >= AERATED_HU, inner_gas(hu))

    def sample(self, labels: NDArray[np.uint8], source: SourceGrid) -> Mask:
        """Where a mask in file order would lie on the coarse grid."""
        return from_source_grid(labels, source, self.grid).voxels > 0

    def aerated(self, mask: Mask) -> float:
        return _share(mask, self.gas)


def judge_fit(path: Location | str, mask: Mask, landmarks: Landmarks, *, placed_by_header: bool) -> list[str]:
    """Flags for a doubtful fit, or ScanError for a bad one. A header earns the mask the benefit of the doubt."""
    _refuse_other_structures(path, mask, landmarks)
    aerated = landmarks.aerated(mask)
    flags = [f"only {aerated:.0%} of the mask is aerated"] if aerated < 0.5 else []
    if aerated * _DOUBTFUL_GAIN >= 1:
        return flags
    rival, change = max((_best_mirrored(mask, landmarks), "mirrored"), (_best_shifted(mask, landmarks), "shifted"))
    if rival <= aerated * _DOUBTFUL_GAIN:
        return flags
    # A mask of one diseased lung always gains by moving onto the healthy one, though it seldom fits there.
    excused = placed_by_header and rival < _GOOD_FIT and _is_one_sided(mask, landmarks)
    tolerated = rival <= aerated * _TOLERATED_GAIN[change] and (placed_by_header or change == "shifted")
    if excused or tolerated:
        return [*flags, f"mask would fit better {change}"]
    raise ScanError(
        f"{path}: the mask is not on the lungs: {aerated:.0%} of it is aerated, but {rival:.0%} if it is {change}. "
        + _FIX
    )


def _refuse_other_structures(path: Location | str, mask: Mask, landmarks: Landmarks) -> None:
    aerated, of_gas, of_body = landmarks.aerated(mask), _share(landmarks.gas, mask), _share(landmarks.body, mask)
    if aerated < 0.1 or of_gas < 0.1 or of_body > 0.75:
        raise ScanError(
            f"{path}: the mask is not on the lungs: {aerated:.0%} of it is aerated, and it covers {of_gas:.0%} of "
            f"the air in the body and {of_body:.0%} of the tissue. {_FIX}"
        )


def _is_one_sided(mask: Mask, landmarks: Landmarks) -> bool:
    midline = round(np.nonzero(landmarks.body)[2].mean())
    return not 0.15 < _share(mask, np.arange(mask.shape[2]) < midline) < 0.85


def _best_mirrored(mask: Mask, landmarks: Landmarks) -> float:
    """Over every swap and flip of axes that keeps the shape: what a converter may have done to the array."""
    swaps = [swapped for axes in permutations(range(3)) if (swapped := mask.transpose(axes)).shape == mask.shape]
    flips = [axes for count in range(4) for axes in combinations(range(3), count)]
    return max(landmarks.aerated(np.flip(swapped, axes)) for swapped in swaps for axes in flips)


def _best_shifted(mask: Mask, landmarks: Landmarks) -> float:
    spectrum = np.fft.rfftn(landmarks.gas) * np.fft.rfftn(mask).conj()
    overlaps = np.fft.irfftn(spectrum, mask.shape, range(3))
    return float(overlaps.max()) / int(np.count_nonzero(mask))


def _share(whole: Mask, part: Mask) -> float:
    return int(np.count_nonzero(whole & part)) / (int(np.count_nonzero(whole)) or 1)
