"""Whether labels about the left and the right lung agree with the findings measured there."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import fisher_exact

from tbdask.anatomy.grid import LEFT, RIGHT
from tbdask.arrays import Indices
from tbdask.findings.results import Measurements, Side
from tbdask.inputs.labels.sides import SidedLabel

Measure = Callable[[Side], float]

_FALSE_ALARMS = 1e-4  # per table, at most, where labels are unrelated to the scans
_CLEAR_SHARE = 2 / 3

# A heading must match in full, since LeftLungNormal or NoCavityLeft would rightly point to the other lung.
_FILLER = "(ctr|has|any|tb|lungs?|sided?|laterality|present|score|grade|extent|count|of|in)*"
_MEASURES: dict[str, Measure] = {
    "caverns?|cavit(y|ies|ation|ary)": lambda side: side.whole.cavity_ml,
    "pleurisy|pleuritis|(pleural)?(effusions?|fluid)": lambda side: side.effusion_ml,
    "calcifications?|calcified": lambda side: side.whole.calcification_mm3,
    "pneumothorax": lambda side: side.free_air_ml,
    "|affected|involve(d|ment)|diseased?|abnormal(ity)?|lesions?|infiltrat(es?|ion)|consolidations?|opacit(y|ies)"
    "|nodules?|severity": lambda side: side.whole.involved_pct,
}


class Verdict(NamedTuple):
    opposite: bool
    evidence: str
    advice: str


def judge_sides(sided: Sequence[SidedLabel], found: Mapping[str, Measurements], patients: pd.Series) -> Verdict:
    """`found` and `patients` are by scan."""
    tables = {
        label.name: _votes(label.leaning, measure, found, patients)
        for label in sided
        if (measure := _measure_of(label.topic))
    }
    opposite = [name for name, table in tables.items() if _clearly_agree(table[::-1], len(tables))]
    as_given = [name for name, table in tables.items() if _clearly_agree(table, len(tables))]
    evidence = (_evidence(label.name, tables.get(label.name)) for label in sided)
    swap = (
        f"Only {', '.join(opposite)} seem swapped, so exchange those in the table."
        if as_given
        else "Compare a few reports with the table. If its left is the patient's right, add --label-sides swapped."
    )
    return Verdict(bool(opposite), " ".join(evidence), f"{swap} If the table is right, add --label-sides as-given.")


def _measure_of(topic: str) -> Measure | None:
    fitting = (measure for words, measure in _MEASURES.items() if re.fullmatch(f"{_FILLER}({words}){_FILLER}", topic))
    return next(fitting, None)


def _votes(leaning: pd.Series, measure: Measure, found: Mapping[str, Measurements], patients: pd.Series) -> Indices:
    """Patients by the side labelled (rows) and the side with more measured. One scan each, as repeats prove nothing."""
    votes: dict[str, tuple[int, int]] = {}
    for scan, labelled in leaning[leaning != 0].items():
        sides = found[scan].sides if scan in found else {}
        if len(sides) == 2 and (more := measure(sides[LEFT]) - measure(sides[RIGHT])):
            votes.setdefault(patients.get(scan, scan), (int(labelled > 0), int(more > 0)))
    table = np.zeros((2, 2), np.intp)
    for vote in votes.values():
        table[vote] += 1
    return table


def _clearly_agree(table: Indices, tests: int) -> bool:
    """Fisher's test is not misled where both disease and the errors of measuring it favour one lung."""
    common = table.trace() >= _CLEAR_SHARE * table.sum()
    return bool(common and fisher_exact(table, alternative="greater").pvalue < _FALSE_ALARMS / tests)


def _evidence(name: str, table: Indices | None) -> str:
    if table is None:
        return f"{name}: no measured finding can confirm the sides."
    return f"{name}: the labelled side has more measured disease in {table.trace()} of {table.sum()} patients."
