"""A scan's pictures, drawn once, where its voxels are."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tbdask.anatomy.grid import Volume
from tbdask.findings.results import Findings
from tbdask.report.content import Pictures, Slice, Window
from tbdask.report.painting import grey_uri, outlines_uri, thumbnail_uri
from tbdask.report.selection import Level, chest_block, coronal_mm, key_levels, stack_mm
from tbdask.report.views import AXIAL, CORONAL, Block, View


class _Finish(NamedTuple):
    grey_px: int
    quality: int
    outlines_px: int
    line_px: int


_KEY = _Finish(grey_px=512, quality=72, outlines_px=768, line_px=4)
_STACK = _Finish(grey_px=416, quality=62, outlines_px=560, line_px=2)
_THUMBNAIL_PX = 64
_MOST_SLICES = 64
_BUDGET_BYTES = 1_250_000  # of all data URIs, which leaves a report room for its graph within 1.5 MB


def draw_pictures(ct: Volume[np.int16], findings: Findings) -> Pictures:
    """`ct` is at the scan's own resolution; `findings` may lie on any grid in the same millimetres."""
    block = chest_block(ct, findings)
    easel = _Easel(ct, findings, block)
    y_mm, levels = coronal_mm(findings, block), key_levels(ct.grid, findings, block)
    coronal = easel.draw(CORONAL, y_mm, "lung", _KEY)
    key_slices = tuple(easel.draw(AXIAL, level.z_mm, level.window, _KEY, level.lesions) for level in levels)
    height_mm, depth_mm, width_mm = block.extent_mm.tolist()
    return Pictures(
        thumbnail=thumbnail_uri(View(block, CORONAL, y_mm, _THUMBNAIL_PX), ct, findings),
        extent_mm=(height_mm, depth_mm, width_mm),
        top_mm=block.high_mm[AXIAL],
        coronal=coronal,
        key_slices=key_slices,
        stack=_stack(easel, levels, _BUDGET_BYTES - _bytes(coronal, *key_slices)),
    )


@dataclass(frozen=True)
class _Easel:
    ct: Volume[np.int16]
    findings: Findings
    block: Block

    def draw(self, axis: int, at_mm: float, window: Window, finish: _Finish, lesions: tuple[int, ...] = ()) -> Slice:
        return Slice(
            plane="axial" if axis == AXIAL else "coronal",
            window=window,
            position_mm=at_mm,
            grey=grey_uri(View(self.block, axis, at_mm, finish.grey_px), self.ct, window, finish.quality),
            outlines=outlines_uri(View(self.block, axis, at_mm, finish.outlines_px), self.findings, finish.line_px),
            lesions=lesions,
        )


def _stack(easel: _Easel, keys: list[Level], budget_bytes: int) -> tuple[Slice, ...]:
    """As many slices as fit. Noise compresses badly, so a noisy scan gets fewer; the key levels foretell how many."""
    drawn = {level.z_mm: easel.draw(AXIAL, level.z_mm, "lung", _STACK) for level in keys}
    count = min(_MOST_SLICES, budget_bytes * len(drawn) // _bytes(*drawn.values()))
    wanted_mm = stack_mm(easel.ct.grid, easel.block, max(count, 1), keys).tolist()
    stack = [drawn.get(z_mm) or easel.draw(AXIAL, z_mm, "lung", _STACK) for z_mm in wanted_mm]
    while _bytes(*stack) > budget_bytes and (spare := _least_missed(stack, set(drawn))) is not None:
        del stack[spare]
    return tuple(stack)


def _least_missed(stack: list[Slice], kept_mm: set[float]) -> int | None:
    """The slice whose removal leaves the smallest gap."""
    spare = [place for place in range(1, len(stack) - 1) if stack[place].position_mm not in kept_mm]
    return min(spare, key=lambda place: stack[place - 1].position_mm - stack[place + 1].position_mm, default=None)


def _bytes(*slices: Slice) -> int:
    return sum(len(each.grey) + len(each.outlines) for each in slices)
