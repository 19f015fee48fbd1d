"""The figures of the findings benchmark and their targets, from the rows of any set of cases."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from tbdask.anatomy.grid import ball_ml

CAVITY_MM, EFFUSION_ML, TRACE_ML = 10, 100, 20
_COMPARISONS = {">=": operator.ge, "<=": operator.le, "<": operator.lt}
_COLUMNS = [
    "kind", "placement", "within_ml", "fluid_share", "bronchi", "wall_mm", "air_mm", "air_ml", "found_air_ml",
    "solid_ml", "solid_in_mask_ml", "true_involved_pct", "involved_pct", "true_effusion_ml", "effusion_ml", "calcified",
    "calcification_mm3",
]  # fmt: skip


@dataclass(frozen=True)
class Figure:
    """`count` is of the sides, lesions or cases that it rests on."""

    name: str
    value: float
    count: int
    comparison: str = ""
    target: float = np.nan

    @property
    def verdict(self) -> str:
        if not self.comparison:
            return ""
        if np.isnan(self.value):
            return "no data"
        return "yes" if _COMPARISONS[self.comparison](self.value, self.target) else "NO"


def with_all_columns(rows: pd.DataFrame) -> pd.DataFrame:
    """A small run may hold no lesion, or find no cavity."""
    return rows.assign(**{column: np.nan for column in _COLUMNS if column not in rows})


def case_figures(rows: pd.DataFrame) -> list[Figure]:
    cases, sides = rows[rows.row == "case"], rows[rows.row == "side"]
    clear = sides[sides.clear.astype(bool)]
    return [
        Figure("Scans refused", (cases.error != "").sum(), len(cases), "<=", 0),
        *_masks(sides),
        *lesion_figures(rows),
        *_false_cavities(rows[rows.row == "false_cavity"], len(clear)),
        *_effusions(clear),
        _of("Involved: mean error (points)", (clear.involved_pct - clear.true_involved_pct).abs(), "mean", "<=", 3),
        _of("Involved: bias (points)", clear.involved_pct - clear.true_involved_pct, "mean"),
        _calcification(clear),
        _of("CPU per scan (s)", cases.cpu_s, "mean"),
    ]


def lesion_figures(rows: pd.DataFrame) -> list[Figure]:
    solid = rows[rows.solid_ml > 0]
    kept = solid.solid_in_mask_ml.sum() / solid.solid_ml.sum() if len(solid) else np.nan
    cavities = rows[(rows.kind == "cavity") & (rows.air_mm >= CAVITY_MM)]
    errors_pct = 100 * (cavities.found_air_ml / cavities.air_ml - 1).abs().dropna()
    return [
        Figure("Consolidation in the mask (%)", 100 * kept, len(solid), ">=", 90),
        _of("Cavities: sensitivity", cavities.found_air_ml.notna(), "mean", ">=", 0.9),
        _of("Cavities: median air error (%)", errors_pct, "median", "<=", 15),
    ]


def _masks(sides: pd.DataFrame) -> Iterator[Figure]:
    for side in ("right", "left"):
        yield _of(f"Dice, {side}: mean", sides.dice[sides.side == side], "mean", ">=", 0.97)
    yield _of("Dice: lowest", sides.dice, "min")
    yield _of("Dice: share of sides at 0.97", sides.dice >= 0.97, "mean")
    yield _of("Dice of the lungs measured: mean", sides.findings_dice, "mean")
    yield _of("Sides swapped", sides.swapped, "sum", "<=", 0)


def _false_cavities(false: pd.DataFrame, side_count: int) -> Iterator[Figure]:
    """Two scored sides make a scan, so that a host with one clear lung does not flatter the rate."""
    scans = side_count / 2 or np.nan
    yield Figure("False cavities per scan", len(false) / scans, side_count, "<=", 0.2)
    yield Figure(f"  of {CAVITY_MM} mm or more", (false.found_air_ml >= ball_ml(CAVITY_MM)).sum() / scans, side_count)


def _effusions(clear: pd.DataFrame) -> Iterator[Figure]:
    wet, dry = clear[clear.true_effusion_ml >= EFFUSION_ML], clear[clear.true_effusion_ml == 0]
    errors_pct = 100 * (wet.effusion_ml / wet.true_effusion_ml - 1).abs()
    yield _of("Effusions: sensitivity", wet.effusion_ml >= TRACE_ML, "mean", ">=", 0.9)
    yield _of("Effusions: median error (%)", errors_pct, "median", "<=", 20)
    yield _of("No effusion: most reported (mL)", dry.effusion_ml, "max", "<", TRACE_ML)
    yield _of("No effusion: mean reported (mL)", dry.effusion_ml, "mean")


def _calcification(clear: pd.DataFrame) -> Figure:
    calcified = clear.calcified.astype(bool)
    auc = roc_auc_score(calcified, clear.calcification_mm3) if calcified.nunique() == 2 else np.nan
    return Figure("Calcification: AUC", auc, len(clear), ">=", 0.95)


def _of(name: str, values: pd.Series, statistic: str, comparison: str = "", target: float = np.nan) -> Figure:
    return Figure(name, values.astype(float).agg(statistic), len(values), comparison, target)
