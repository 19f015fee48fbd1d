"""One case of the findings benchmark: what the product said beside the truth, as rows of plain values."""

import math
import time
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np
from implants import Case, Host, case, difficulty, scanner, untouched
from numpy.typing import NDArray

from tbdask.anatomy.grid import LEFT, RIGHT, SIDE_NAMES, Grid, Volume
from tbdask.anatomy.lungs import segment_lungs
from tbdask.errors import ScanError
from tbdask.findings.measure import measure_findings
from tbdask.findings.results import Findings, Lesion, Tissue
from tbdask.inputs.scans import THICK_SLICE_MM
from tbdask.phantom import LesionTruth

Row = dict[str, Any]
Labels = NDArray[np.uint8]

REAL, THICK, PHANTOM = "real scans", f"real scans thicker than {THICK_SLICE_MM} mm", "phantoms"
_INVOLVED = [Tissue.CONSOLIDATION, Tissue.GROUND_GLASS, Tissue.NODULES, Tissue.CAVITY]
_SLACK_MM = 2.0  # around a cavity's air, for the centre of its detection


def score(host: Host, seed: int) -> list[Row]:
    """A row for the case, and one for each side, implanted lesion and false cavity. A refused scan misses all."""
    made = case(host, seed)
    mask, findings, error, start_s = np.zeros_like(made.lungs), None, "", time.process_time()
    try:
        mask = segment_lungs(made.ct)
        findings = measure_findings(made.ct, mask)
    except ScanError as refusal:
        error = str(refusal)
    rows = [
        {"row": "case", "error": error, "cpu_s": time.process_time() - start_s},
        *_side_rows(host, made, mask, findings),
        *_lesion_rows(host, made, mask, findings),
    ]
    return [_context(host, seed) | row for row in rows]


def _context(host: Host, seed: int) -> Row:
    kernel, slice_mm = scanner(host, seed)
    real = THICK if untouched(host)[0].grid.spacing_mm[0] > THICK_SLICE_MM else REAL
    return {
        "group": PHANTOM if isinstance(host.source, int) else real,
        "host": host.name,
        "seed": seed,
        "difficulty": difficulty(seed),
        "scanner": f"{kernel} {slice_mm:g} mm" if slice_mm else kernel,
    }


def _side_rows(host: Host, made: Case, mask: Labels, findings: Findings | None) -> Iterator[Row]:
    measured = _on_grid(findings.lungs, made.ct.grid) if findings else np.zeros_like(mask)
    for side, other in ((RIGHT, LEFT), (LEFT, RIGHT)):
        lung = made.lungs == side
        given = np.bincount(mask[lung], minlength=3)
        row = {
            "row": "side",
            "side": SIDE_NAMES[side],
            "clear": side in host.clear,
            "dice": _dice(lung, mask == side),
            "findings_dice": _dice(lung, measured == side),
            "swapped": bool(given[other] > given[side]),
        }
        yield row | _true_burden(made, side, lung) | _reported_burden(findings, side) if side in host.clear else row


def _true_burden(made: Case, side: int, lung: NDArray[np.bool_]) -> Row:
    tissue_ml = np.bincount(made.truth.tissue[lung], minlength=len(Tissue) + 1) * made.ct.grid.voxel_ml
    lung_ml = tissue_ml.sum() - tissue_ml[Tissue.EFFUSION]
    return {
        "true_involved_pct": 100 * tissue_ml[_INVOLVED].sum() / lung_ml,
        "true_ground_glass_pct": 100 * tissue_ml[Tissue.GROUND_GLASS] / lung_ml,
        "true_effusion_ml": tissue_ml[Tissue.EFFUSION],
        "true_calcification_mm3": 1000 * tissue_ml[Tissue.CALCIFICATION],
        "calcified": any(truth.kind == "calcification" and truth.side == side for truth in made.truth.lesions),
    }


def _reported_burden(findings: Findings | None, side: int) -> Row:
    """A lung that was not found reads as wholly involved."""
    found = findings.measurements.sides.get(side) if findings else None
    return {
        "involved_pct": found.whole.involved_pct if found else 100.0,
        "ground_glass_pct": found.whole.ground_glass_pct if found else 0.0,
        "effusion_ml": found.effusion_ml if found else 0.0,
        "calcification_mm3": found.whole.calcification_mm3 if found else 0.0,
    }


def _lesion_rows(host: Host, made: Case, mask: Labels, findings: Findings | None) -> Iterator[Row]:
    reported = findings.measurements.lesions if findings else ()
    unmatched = [lesion for lesion in reported if lesion.kind == "cavity"]
    solid = made.truth.tissue == Tissue.CONSOLIDATION
    labels, kept = made.truth.labels[solid], mask[solid] == made.lungs[solid]
    # The smallest choose first, as a large cavity's reach may hold a small one.
    for truth in sorted(made.truth.lesions, key=lambda truth: truth.air_ml):
        own = labels == truth.label
        solid_ml, kept_ml = (np.count_nonzero(voxels) * made.ct.grid.voxel_ml for voxels in (own, own & kept))
        row = _truth_row(truth) | {"solid_ml": solid_ml, "solid_in_mask_ml": kept_ml}
        if truth.kind == "cavity" and (near := [lesion for lesion in unmatched if _lies_in(lesion, truth)]):
            found = min(near, key=lambda lesion: math.dist(lesion.centre_mm, truth.centre_mm))
            unmatched.remove(found)
            row |= {"found_air_ml": found.volume_ml, "found_wall_mm": found.wall_mm}
        yield row
    for lesion in (lesion for lesion in unmatched if lesion.side in host.clear):
        yield {
            "row": "false_cavity",
            "side": SIDE_NAMES[lesion.side],
            "centre_mm": lesion.centre_mm,
            "found_air_ml": lesion.volume_ml,
            "found_wall_mm": lesion.wall_mm,
            "on": _kind_under(lesion, made),
        }


def _truth_row(truth: LesionTruth) -> Row:
    fields = asdict(truth)
    request = fields.pop("request")
    return {"row": "lesion", **request, **fields, "side": SIDE_NAMES[truth.side], "air_mm": truth.air_diameter_mm}


def _lies_in(lesion: Lesion, truth: LesionTruth) -> bool:
    apart_mm = math.dist(lesion.centre_mm, truth.centre_mm)
    return lesion.side == truth.side and apart_mm < truth.air_diameter_mm / 2 + _SLACK_MM


def _kind_under(lesion: Lesion, made: Case) -> str:
    grid = made.ct.grid
    index = np.round(np.subtract(lesion.centre_mm, grid.origin_mm) / grid.spacing_mm).astype(int)
    label = made.truth.labels[tuple(index.clip(0, np.subtract(grid.shape, 1)))]
    return made.truth.lesions[label - 1].kind if label else "host"


def _on_grid(labels: Volume[np.uint8], grid: Grid) -> Labels:
    """By nearest neighbours, and 0 beyond the labels' own grid."""
    voxels, own = np.pad(labels.voxels, 1), labels.grid
    for axis in range(3):
        positions_mm = grid.origin_mm[axis] + np.arange(grid.shape[axis]) * grid.spacing_mm[axis]
        nearest = np.round((positions_mm - own.origin_mm[axis]) / own.spacing_mm[axis]).astype(int)
        voxels = voxels.take(nearest + 1, axis, mode="clip")
    return voxels


def _dice(first: NDArray[np.bool_], second: NDArray[np.bool_]) -> float:
    return 2 * np.count_nonzero(first & second) / max(1, np.count_nonzero(first) + np.count_nonzero(second))
