"""Grey slices, outlines and thumbnails, as data URIs."""

import base64
import functools
import io
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor

from tbdask.anatomy.grid import Volume
from tbdask.arrays import Mask, Reals
from tbdask.findings.results import Findings, Kind, Tissue
from tbdask.report.content import Window
from tbdask.report.names import LUNG_COLOUR, STYLES
from tbdask.report.views import View, resized

WINDOWS_HU: dict[Window, tuple[int, int]] = {"lung": (1500, -600), "mediastinal": (400, 40)}  # width and level

# Small things come last, so that nothing covers them.
_LAYERS: tuple[Kind, ...] = ("ground_glass", "effusion", "consolidation", "nodules", "cavity", "calcification")
_COLOURS = ("#000000", LUNG_COLOUR, *(STYLES[kind].colour for kind in _LAYERS))
_PALETTE = np.array([ImageColor.getrgb(colour) for colour in _COLOURS], np.uint8)
_INSIDE = 112  # of 255 after interpolation: a little under half, or a lone voxel could vanish

Patch = tuple[tuple[slice, slice], Mask]  # a part of the picture, and which of its pixels are inside


def grey_uri(view: View, ct: Volume[np.int16], window: Window, quality: int) -> str:
    return data_uri(_grey(view, ct, window), "webp", quality=quality, method=1)


def outlines_uri(view: View, findings: Findings, line_px: int) -> str:
    """Lines run just outside their regions, so that they hide none of a small lesion. The lung's is thinner."""
    pixels = np.zeros(view.size_px[::-1], np.uint8)
    for colour, (place, inside) in _regions(view, findings, margin_px=line_px):
        width_px = line_px // 2 if _COLOURS[colour] == LUNG_COLOUR else line_px
        pixels[place][_grown(inside, width_px) & ~inside] = colour
    image = Image.fromarray(pixels)
    image.putpalette(_PALETTE.tobytes())
    return data_uri(image, "png", transparency=0, compress_level=4)


def thumbnail_uri(view: View, ct: Volume[np.int16], findings: Findings) -> str:
    """Lesions are filled in: at this size, outlines would be lost."""
    pixels = np.array(_grey(view, ct, "lung").convert("RGB"))
    for colour, (place, inside) in _regions(view, findings, margin_px=0):
        if _COLOURS[colour] != LUNG_COLOUR:
            pixels[place][inside] = _PALETTE[colour]
    return data_uri(Image.fromarray(pixels), "webp", quality=40)


def _grey(view: View, ct: Volume[np.int16], window: Window) -> Image.Image:
    if (sheet := view.sheet(ct)) is None:
        return Image.new("L", view.size_px)
    levels = _grey_levels(window).take(sheet.values.view(np.uint16))
    return resized(levels, sheet.corners, view.size_px, Image.Resampling.BICUBIC)


@functools.cache
def _grey_levels(window: Window) -> NDArray[np.uint8]:
    """The grey of every int16, by its bits."""
    width_hu, level_hu = WINDOWS_HU[window]
    hu = np.arange(2**16, dtype=np.uint16).view(np.int16).astype(float)
    return np.asarray(np.rint(255 * ((hu - level_hu) / width_hu + 0.5).clip(0, 1)), np.uint8)


def _regions(view: View, findings: Findings, margin_px: int) -> Iterator[tuple[int, Patch]]:
    """The lungs and each kind of lesion that the view cuts, with their places in the palette."""
    lungs, tissue = view.sheet(findings.lungs), view.sheet(Volume(findings.tissue, findings.lungs.grid))
    if lungs is None or tissue is None:
        return
    labels = np.ascontiguousarray(tissue.values)
    masks = [lungs.values > 0, *(labels == np.uint8(STYLES[kind].tissue) for kind in _LAYERS)]
    masks[0] &= labels != np.uint8(Tissue.EFFUSION)
    # A wall's inner outline would lie in the cavity's air and hide it.
    masks[1 + _LAYERS.index("consolidation")] |= labels == np.uint8(Tissue.CAVITY)
    for colour, mask in enumerate(masks, start=1):
        if mask.any() and (patch := _smooth_patch(mask, lungs.corners, view.size_px, margin_px)):
            yield colour, patch


def _smooth_patch(mask: Mask, corners: Reals, size_px: tuple[int, int], margin_px: int) -> Patch | None:
    """`mask` in pixels, without its voxels' steps. Only the part of the picture that holds it is resampled."""
    voxels_per_px = (corners[1] - corners[0]) / size_px
    columns, rows = np.flatnonzero(mask.any(axis=0)), np.flatnonzero(mask.any(axis=1))
    near = np.floor((np.array([columns[0], rows[0]]) - 1 - corners[0]) / voxels_per_px) - margin_px
    far = np.ceil((np.array([columns[-1], rows[-1]]) + 2 - corners[0]) / voxels_per_px) + margin_px
    bounds_px = np.array([near, far]).clip(0, size_px).astype(int)
    left, top, right, bottom = bounds_px.ravel().tolist()
    if left == right or top == bottom:
        return None
    levels = mask.view(np.uint8) * np.uint8(255)
    part = corners[0] + bounds_px * voxels_per_px
    smooth = resized(levels, part, (right - left, bottom - top), Image.Resampling.BILINEAR)
    return (slice(top, bottom), slice(left, right)), np.asarray(smooth) >= _INSIDE


def _grown(mask: Mask, steps: int) -> Mask:
    for _ in range(steps):
        before, mask = mask, mask.copy()
        mask[1:] |= before[:-1]
        mask[:-1] |= before[1:]
        mask[:, 1:] |= before[:, :-1]
        mask[:, :-1] |= before[:, 1:]
    return mask


def data_uri(image: Image.Image, kind: str, **options: int) -> str:
    encoded = io.BytesIO()
    image.save(encoded, kind, **options)
    return f"data:image/{kind};base64,{base64.b64encode(encoded.getvalue()).decode()}"
