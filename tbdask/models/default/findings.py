"""The measurements, as a lung's label and a scan's label see them, and in words."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tbdask.arrays import Reals
from tbdask.findings.results import ZONES
from tbdask.models.default.profiles import FINDINGS, LUNGS, Record
from tbdask.models.default.variables import Source, Variables


class _Measure(NamedTuple):
    words: str
    unit: str | None  # None for what is either present or not
    if_destroyed: float = np.nan


_SHORTFALL, _NO_AIR = "shortfall_pct", "no_air"
_MEASURES = {
    "lung_ml": _Measure("lung volume", " mL", 0),
    "involved_pct": _Measure("involved lung", "%", 100),
    "consolidation_pct": _Measure("consolidation", "%", 100),
    "ground_glass_pct": _Measure("ground glass", "%"),
    "nodules_pct": _Measure("nodules", "%"),
    "cavity_pct": _Measure("cavitated lung", "%"),
    "cavity_count": _Measure("cavities", ""),
    "cavity_ml": _Measure("cavity air", " mL"),
    "calcification_mm3": _Measure("calcification", " mm³"),
    "effusion_ml": _Measure("effusion", " mL"),
    "free_air_ml": _Measure("free air", " mL"),
    "volume_loss": _Measure("volume loss", None, 1),
    "timika_analogue": _Measure("Timika analogue", ""),
    _SHORTFALL: _Measure("volume short of the other lung's", "%", 100),
    _NO_AIR: _Measure("airless lung", None, 1),
}
_NORMAL_SHARES = np.array([0.53, 0.47])
_ZONE_INTEREST = 0.05
_OTHER_LUNG_INTEREST = 0.1


def measures_in(records: Sequence[Record]) -> list[str]:
    """The columns without their sides, and two that follow from the lungs' volumes."""
    found = {_without(column, LUNGS)[0] for column in set().union(*records)}
    return sorted(found | {_SHORTFALL, _NO_AIR} if "lung_ml" in found else found)


def readings(records: Sequence[Record], measures: Sequence[str]) -> Reals:
    """[scan, lung, measure]. A lung that was not found counts as destroyed, and its lesions as unknown."""
    columns = [(f"{measure}_{side}", measure) for side in LUNGS for measure in measures]
    rows = [[record.get(sided, record.get(shared, np.nan)) for sided, shared in columns] for record in records]
    values = np.array(rows, np.float64).reshape(len(records), len(LUNGS), len(measures))
    if "lung_ml" in measures:
        volumes = values[..., measures.index("lung_ml")] / _NORMAL_SHARES
        largest = np.fmax.reduce(volumes, axis=1, keepdims=True)
        values[..., measures.index(_SHORTFALL)] = 100 * (1 - volumes / largest.clip(1))
        values[..., measures.index(_NO_AIR)] = 0 * volumes
        destroyed = np.isnan(volumes) & np.isfinite(largest)
        severest = [_measure(measure).if_destroyed for measure in measures]
        values[destroyed] = np.where(np.isnan(values[destroyed]), severest, values[destroyed])
    return values


def findings_variables(records: Sequence[Record], measures: Sequence[str], samples: int) -> Variables:
    """A lung sees itself and the whole of the other. A scan sees the lungs' mean, the larger and the smaller."""
    values = readings(records, measures)
    sources = [Source(FINDINGS, measure) for measure in measures]
    whole = np.array([not zone_of(measure) for measure in measures], bool)
    interest = np.where(whole, 1, _ZONE_INTEREST)
    if samples == 1:
        larger, smaller = np.fmax.reduce(values, axis=1), np.fmin.reduce(values, axis=1)
        pooled = np.hstack([(larger + smaller) / 2, larger[:, whole], smaller[:, whole]])
        again = [source for source, kept in zip(sources, whole, strict=True) if kept]
        return Variables(pooled, sources + 2 * again, np.r_[interest, np.repeat([0.5, 0.25], len(again))])
    others = [source._replace(other_lung=True) for source, kept in zip(sources, whole, strict=True) if kept]
    paired = np.dstack([values, values[:, ::-1, whole]]).reshape(samples * len(records), len(sources + others))
    return Variables(paired, sources + others, np.r_[interest, np.full(len(others), _OTHER_LUNG_INTEREST)])


def zone_of(measure: str) -> str:
    return _without(measure, ZONES)[1]


def finding_words(measure: str) -> str:
    return _measure(measure).words + (f" in the {zone} zone" if (zone := zone_of(measure)) else "")


def finding_phrase(measure: str, record: Record, lungs: Sequence[int]) -> str:
    """Such as "cavity air 12 mL, left"."""
    measures = sorted({measure, "lung_ml", _SHORTFALL, _NO_AIR})
    values = dict(zip(measures, readings([record], measures)[0].T, strict=True))
    words, unit = finding_words(measure), _measure(measure).unit
    if measure in record:
        return f"{words} {_rounded(values[measure][0])}{unit}"
    if (destroyed := [lung for lung in lungs if values[_NO_AIR][lung] == 1]) and not np.isnan(values[measure]).any():
        return f"no aerated {LUNGS[destroyed[0]]} lung"
    found = {LUNGS[lung]: value for lung in lungs if (value := values[measure][lung]) > 0}
    if not found:
        return f"no {words}" + (f", {LUNGS[lungs[0]]}" if len(lungs) == 1 else "")
    if unit is None:
        return f"{words}, {' and '.join(found)}"
    comma = "," * (len(found) == 1)
    return f"{words} " + ", ".join(f"{_rounded(value)}{unit}{comma} {side}" for side, value in found.items())


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def _measure(measure: str) -> _Measure:
    name = _without(measure, ZONES)[0]
    return _MEASURES.get(name, _Measure(name, ""))


def _without(column: str, endings: Sequence[str]) -> tuple[str, str]:
    start, _, end = column.rpartition("_")
    return (start, end) if end in endings else (column, "")
