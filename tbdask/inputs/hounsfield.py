"""The rules that decide whether stored values are a chest in Hounsfield units."""

import numpy as np
from numpy.typing import NDArray

from tbdask.anatomy.air import AERATED_HU
from tbdask.anatomy.grid import AIR_HU, TOP_HU, SourceGrid, Volume
from tbdask.anatomy.placement import empty_in_file_order, from_source_grid, upright_grid
from tbdask.errors import ScanError
from tbdask.inputs.stored import StoredImage
from tbdask.inputs.survey import inner_gas, survey_grid

_LOST_INTERCEPT = 1024
_SOFT_TISSUE_HU = 200  # Either side of water: fat to enhanced blood.
_BONE_ABOVE_HU = 700
_EXPORT_AGAIN = "Export the CT again from DICOM, in Hounsfield units and without a window."


def read_hounsfield(image: StoredImage, source: SourceGrid) -> tuple[NDArray[np.int16], list[str]]:
    """HU in file order, from AIR_HU to TOP_HU with padding as air, and a flag for each doubt or repair."""
    refuse_pictures(image)
    voxels = image.read_into(empty_in_file_order(source, np.int16), AIR_HU, TOP_HU + _LOST_INTERCEPT)
    sample = from_source_grid(voxels, source, survey_grid(upright_grid(source)), fill=AIR_HU)
    offset = _find_offset(image, sample)
    np.clip(voxels, AIR_HU + offset, TOP_HU + offset, out=voxels)
    flags = _window_flags(sample.voxels - offset)
    if offset:
        voxels -= offset
        flags.append(f"values read as HU + {offset}")
    return voxels, flags


def refuse_pictures(image: StoredImage) -> None:
    if image.dtype.itemsize == 1:
        raise ScanError(f"{image.path}: 8-bit voxels are a picture or a mask, not a CT. {_EXPORT_AGAIN}")


def _find_offset(image: StoredImage, sample: Volume[np.int16]) -> int:
    """What was added to the HU: nothing, or the intercept that a converter dropped."""
    offsets = (0, _LOST_INTERCEPT) if image.intercept == 0 and _is_unsigned(sample.voxels) else (0,)
    plausible = [offset for offset in offsets if _has_ct_values(sample.voxels - offset)]
    if not plausible:
        raise ScanError(
            f"{image.path}: the values are not Hounsfield units ({_describe(sample.voxels)}; a CT has air near −1000 "
            f"and soft tissue near 0). It may be normalised, windowed, MR or a mask. {_EXPORT_AGAIN}"
        )
    for offset in plausible:
        if _shows_lungs(sample.voxels - offset, sample.grid.voxel_ml):
            return offset
    gas_ml = inner_gas(sample.voxels - plausible[-1]).sum() * sample.grid.voxel_ml
    raise ScanError(f"{image.path}: no lungs are in view ({gas_ml:.0f} mL of air in the body). Give a chest CT.")


def _is_unsigned(values: NDArray[np.int16]) -> bool:
    """Apart from padding, and a little noise around zero."""
    return bool(((values > AIR_HU) & (values < -_SOFT_TISSUE_HU)).mean() < 0.01)


def _has_ct_values(hu: NDArray[np.int16]) -> bool:
    """There is air, and a body that is mostly soft tissue. Real chests have about 90% of that, and 1% dense bone."""
    body = hu[hu >= AERATED_HU]
    return bool(
        0.01 < body.size / hu.size < 0.99
        and (hu < -700).any()
        and (np.abs(body) <= _SOFT_TISSUE_HU).mean() > 0.5
        and (body > _BONE_ABOVE_HU).mean() < 0.2
    )


def _shows_lungs(hu: NDArray[np.int16], voxel_ml: float) -> bool:
    """More gas than sinuses or bowel usually hold: in millilitres for a whole body, or as a share for an infant."""
    gas = inner_gas(hu).sum()
    return bool(gas * voxel_ml > 500 or gas > 0.04 * (hu >= AERATED_HU).sum())


def _window_flags(hu: NDArray[np.int16]) -> list[str]:
    top = hu.max()
    piled_up = (hu == top).mean() > 0.002
    return [f"values cut off at {top} HU"] if top < _BONE_ABOVE_HU and piled_up else []


def _describe(values: NDArray[np.int16]) -> str:
    low, high = values.min(), values.max()
    if low == high:
        return f"all round to {low}"
    ceiling = " or more" if high == TOP_HU + _LOST_INTERCEPT else ""
    return f"they run from {low} to {high}{ceiling}, with a median of {np.median(values):.0f}"
