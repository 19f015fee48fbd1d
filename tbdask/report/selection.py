"""What to show: the main lesions, the block around the chest, and the planes through it."""

import math
from dataclasses import dataclass, replace

import numpy as np

from tbdask.anatomy.box import Box
from tbdask.anatomy.grid import SIDE_NAMES, Grid, Volume, ball_ml
from tbdask.arrays import Reals
from tbdask.findings.results import Findings, Lesion, Measurements, Tissue
from tbdask.report.amounts import CLUSTER_NODULES, FOCAL_ML, SPECK_MM3, TRACE_EFFUSION_ML
from tbdask.report.content import Window
from tbdask.report.names import STYLES
from tbdask.report.views import AXIAL, CORONAL, Block, positions_mm

KEY_SLICES = 5

_MARGIN_MM = np.array([12.0, 28.0, 22.0])  # takes in the ribs
_SAME_LEVEL_MM = 4
_BODY_HU = -400
_THICKEST_WALL_MM = 15  # beyond this, the cavity lies in a mass
_WALL_SLACK_MM = 5  # a wall is thicker in places than its median
# What a reader would look at without a lesion to guide them: a window, and a share of the way down the lungs.
_SURVEY: tuple[tuple[Window, float], ...] = (
    ("lung", 1 / 5),
    ("lung", 1 / 2),
    ("lung", 3 / 4),
    ("mediastinal", 3 / 4),
    ("mediastinal", 2 / 5),
)


@dataclass(frozen=True)
class Level:
    """An axial slice to show, and the lesions that it was chosen for."""

    z_mm: float
    window: Window
    lesions: tuple[int, ...] = ()


def is_notable(lesion: Lesion) -> bool:
    match lesion.kind:
        case "cavity":
            return True
        case "effusion":
            return lesion.volume_ml >= TRACE_EFFUSION_ML
        case "calcification":
            return 1000 * lesion.volume_ml >= SPECK_MM3
        case "nodules":
            return lesion.count >= CLUSTER_NODULES or lesion.volume_ml >= FOCAL_ML
        case _:
            return lesion.volume_ml >= FOCAL_ML


def is_cavity_wall(lesion: Lesion, measurements: Measurements) -> bool:
    """Walls are measured as consolidation. Named as such, one would read as a second lesion."""
    return lesion.kind == "consolidation" and any(
        _is_shell(lesion, cavity, cavity.wall_mm)
        for cavity in measurements.lesions
        if cavity.wall_mm is not None and cavity.wall_mm <= _THICKEST_WALL_MM and cavity.side == lesion.side
    )


def _is_shell(solid: Lesion, cavity: Lesion, wall_mm: float) -> bool:
    """It reaches no further than the wall. Or, as joined vessels stretch a diameter, it holds little more."""
    apart_mm = math.dist(solid.centre_mm, cavity.centre_mm)
    if apart_mm + (solid.diameter_mm - cavity.diameter_mm) / 2 <= wall_mm + _WALL_SLACK_MM:
        return True
    shell_ml = ball_ml(cavity.diameter_mm + 2 * wall_mm) - cavity.volume_ml
    return apart_mm < cavity.diameter_mm / 2 and solid.volume_ml <= shell_ml


def ranked_lesions(measurements: Measurements) -> list[int]:
    """The places in `lesions` of the notable ones: the leading ones, then the other cavities, then the rest by size."""
    lesions, leading = measurements.lesions, _leading_lesions(measurements)
    others = [place for place in _notable_lesions(measurements) if place not in leading]
    return leading + sorted(others, key=lambda place: (lesions[place].kind != "cavity", -lesions[place].volume_ml))


def _notable_lesions(measurements: Measurements) -> dict[int, Lesion]:
    notable = ((place, lesion) for place, lesion in enumerate(measurements.lesions) if is_notable(lesion))
    return {place: lesion for place, lesion in notable if not is_cavity_wall(lesion, measurements)}


def _leading_lesions(measurements: Measurements) -> list[int]:
    """The largest notable lesion of each kind, then the largest of each kind on the other side."""
    by_size = sorted(_notable_lesions(measurements).items(), key=lambda item: -item[1].volume_ml)
    firsts, seconds = [], []
    for kind in STYLES:
        by_side: dict[int, int] = {}
        for place, lesion in by_size:
            if lesion.kind == kind:
                by_side.setdefault(lesion.side, place)
        firsts += list(by_side.values())[:1]
        seconds += list(by_side.values())[1:]
    # Ground glass is the least specific sign, so it waits for both sides of everything else.
    return sorted(firsts + seconds, key=lambda place: measurements.lesions[place].kind == "ground_glass")


def chest_block(ct: Volume[np.int16], findings: Findings) -> Block:
    """The lungs and their wall; the body's whole width where lung is lost, so that an opaque side is in view."""
    scan, grid = Block.of(Box.whole(ct.grid.shape), ct.grid), findings.lungs.grid
    if (box := Box.whole(grid.shape).tightened(findings.lungs.voxels)) is None:
        return scan
    block = Block.of(box, grid).grown(_MARGIN_MM).overlap(scan)
    sides = findings.measurements.sides
    if all(side in sides and not sides[side].volume_loss for side in SIDE_NAMES):
        return block
    planes, rows, _ = block.box(ct.grid).slices
    body = np.mean(ct.voxels[planes, rows][::4, ::4] > _BODY_HU, axis=(0, 1)) > 0.4
    x_mm = np.array([block.low_mm[2], block.high_mm[2], *positions_mm(ct.grid, 2)[body]])
    return Block(np.append(block.low_mm[:2], x_mm.min()), np.append(block.high_mm[:2], x_mm.max()))


def coronal_mm(findings: Findings, block: Block) -> float:
    """Of the planes that show the lungs well, the one with the most disease."""
    lung = np.count_nonzero(findings.lungs.voxels[::2, :, ::2], axis=(0, 2))
    if not lung.any():
        return float(block.low_mm[CORONAL] + block.extent_mm[CORONAL] / 2)
    weights = np.ones(max(Tissue) + 1, np.uint8)
    weights[[0, Tissue.EFFUSION, Tissue.NODULES, Tissue.CAVITY]] = 0, 0, 4, 8
    disease = weights[findings.tissue[::2, :, ::2]].sum(axis=(0, 2))
    score = np.where(lung >= 0.6 * lung.max(), disease + 0.005 * lung, 0)
    return float(positions_mm(findings.lungs.grid, CORONAL)[score.argmax()])


def key_levels(scan: Grid, findings: Findings, block: Block) -> list[Level]:
    """Slices through the main lesions, made up to `KEY_SLICES` by a survey of the lungs; from the head down."""
    levels = _lesion_levels(scan, findings)
    survey = [
        Level(_on_slice(scan, block.high_mm[AXIAL] - depth * block.extent_mm[AXIAL]), window)
        for window, depth in _SURVEY
    ]
    survey.sort(key=lambda level: _near(levels, level, block.extent_mm[AXIAL] / 8) is not None)
    return sorted([*levels, *survey][:KEY_SLICES], key=lambda level: -level.z_mm)


def stack_mm(scan: Grid, block: Block, count: int, keys: list[Level]) -> Reals:
    """At most `count` evenly spread slices from the head down. Each key slice takes the place of the nearest."""
    z_mm = positions_mm(scan, AXIAL)[block.box(scan).slices[AXIAL]]
    spread_mm = z_mm[np.linspace(0, len(z_mm) - 1, min(count, len(z_mm))).round().astype(int)]
    keys_mm = np.array([level.z_mm for level in keys])
    others_mm = np.delete(spread_mm, np.abs(spread_mm - keys_mm[:, None]).argmin(axis=1))
    return np.union1d(others_mm, keys_mm)[::-1]


def _lesion_levels(scan: Grid, findings: Findings) -> list[Level]:
    levels: list[Level] = []
    leading = _leading_lesions(findings.measurements)
    for place in ranked_lesions(findings.measurements):
        lesion = findings.measurements.lesions[place]
        if len(levels) == KEY_SLICES or not (place in leading or lesion.kind == "cavity"):
            break
        window: Window = "mediastinal" if lesion.kind in ("effusion", "calcification") else "lung"
        level = Level(_on_slice(scan, _widest_mm(lesion, findings)), window, (place,))
        if (shared := _near(levels, level, min(_SAME_LEVEL_MM, lesion.diameter_mm / 4))) is None:
            levels.append(level)
        else:
            levels[shared] = replace(levels[shared], lesions=(*levels[shared].lesions, place))
    return levels


def _widest_mm(lesion: Lesion, findings: Findings) -> float:
    """The level with the most of a lesion. The centre of a crescent or of a cluster may show none of it."""
    grid, centre_mm = findings.lungs.grid, np.array(lesion.centre_mm)
    near = Block(centre_mm, centre_mm).grown(lesion.diameter_mm / 2).box(grid).slices
    own = (findings.tissue[near] == np.uint8(STYLES[lesion.kind].tissue)) & (findings.lungs.voxels[near] == lesion.side)
    if not own.any():
        return lesion.centre_mm[AXIAL]
    z_mm = positions_mm(grid, AXIAL)[near[AXIAL]]
    # Leaning towards the centre keeps a neighbour at the edge of the reach from winning.
    closeness = 1 / (1 + (2 * (z_mm - centre_mm[AXIAL]) / max(lesion.diameter_mm, 1)) ** 2)
    return float(z_mm[(np.count_nonzero(own, axis=(1, 2)) * closeness).argmax()])


def _near(levels: list[Level], level: Level, reach_mm: float) -> int | None:
    alike = (other.window == level.window and abs(other.z_mm - level.z_mm) <= reach_mm for other in levels)
    return next((place for place, is_alike in enumerate(alike) if is_alike), None)


def _on_slice(scan: Grid, z_mm: float) -> float:
    slices_mm = positions_mm(scan, AXIAL)
    return float(slices_mm[np.abs(slices_mm - z_mm).argmin()])
