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


_DEFICIT, _SHRINKAGE, _NO_AIR = _DERIVED = "deficit_pct", "shrinkage_pct", "no_air"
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
    _DEFICIT: _Measure("volume deficit", "%", 100),
    _SHRINKAGE: _Measure("shrunken hemithorax", "%"),
    _NO_AIR: _Measure("airless lung", None, 1),
}
_AKIN = {"cavity_pct": "cavity_ml", "cavity_count": "cavity_ml", "volume_loss": _DEFICIT, _NO_AIR: _DEFICIT}
_ZONE_INTEREST = 0.05
_OTHER_LUNG_INTEREST = 0.1


def measures_in(records: Sequence[Record]) -> list[str]:
    """The columns without their sides, and those that follow from the lungs' volumes."""
    found = {_without(column, LUNGS)[0] for column in set().union(*records)}
    return sorted(found.union(_DERIVED) if "lung_ml" in found else found)


def usual_shares(records: Sequence[Record]) -> Reals:
    """How most scans' volume is divided between the lungs."""
    volumes = _read(records, "lung_ml")
    volumes = volumes[(volumes > 0).all(axis=1)]
    shares = np.median(volumes / volumes.sum(axis=1, keepdims=True), axis=0) if len(volumes) else np.full(2, 0.5)
    return np.asarray(shares.round(2).clip(0.4, 0.6))


def readings(records: Sequence[Record], measures: Sequence[str], shares: Reals) -> Reals:
    """[scan, lung, measure]. A lung that was not found counts as destroyed, and its lesions as unknown."""
    volumes = _read(records, "lung_ml")
    pleural = np.nan_to_num(_read(records, "effusion_ml")) + np.nan_to_num(_read(records, "free_air_ml"))
    destroyed = np.isnan(volumes) & np.isfinite(volumes[:, ::-1])
    derived = {
        _DEFICIT: _lacking_pct(volumes / shares),
        _SHRINKAGE: _lacking_pct((volumes + pleural) / shares),
        _NO_AIR: 0 * volumes,
    }
    values = np.dstack([derived[name] if name in derived else _read(records, name) for name in measures])
    severest = [_measure(measure).if_destroyed for measure in measures]
    return np.where(destroyed[:, :, None] & np.isnan(values), severest, values)


def findings_variables(records: Sequence[Record], measures: Sequence[str], shares: Reals, samples: int) -> Variables:
    """A lung sees itself and the whole of the other. A scan sees the lungs' mean, the larger and the smaller."""
    values = readings(records, measures, shares)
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


def kind_of(measure: str) -> str:
    """The measure of the whole lung that stands for all that say much the same."""
    name = _without(measure, ZONES)[0]
    return _AKIN.get(name, name)


def finding_words(measure: str) -> str:
    return _measure(measure).words + (f" in the {zone} zone" if (zone := zone_of(measure)) else "")


def finding_phrase(measure: str, record: Record, shares: Reals, lungs: list[int]) -> str:
    """Such as "cavity air 12 mL, left"."""
    values, no_air = readings([record], [measure, _NO_AIR], shares)[0].T
    words, unit, if_destroyed = finding_words(measure), *_measure(measure)[1:]
    if measure in record:
        return f"{words} {_rounded(values[0])}{unit}"
    if (destroyed := [lung for lung in lungs if no_air[lung] == 1]) and not np.isnan(if_destroyed):
        return f"no aerated {LUNGS[destroyed[0]]} lung"
    if np.isnan(values[lungs]).all():
        return f"{words} unknown"
    found = {LUNGS[lung]: values[lung] for lung in lungs if values[lung] > 0}
    if not found:
        return f"no {words}" + (f", {LUNGS[lungs[0]]}" if len(lungs) == 1 else "")
    if unit is None:
        return f"{words}, {' and '.join(found)}"
    comma = "," * (len(found) == 1)
    return f"{words} " + ", ".join(f"{_rounded(value)}{unit}{comma} {side}" for side, value in found.items())


def _read(records: Sequence[Record], measure: str) -> Reals:
    """[scan, lung]. A measure of the whole scan stands for both lungs."""
    columns = [f"{measure}_{side}" for side in LUNGS]
    values = [record.get(column, record.get(measure, np.nan)) for record in records for column in columns]
    return np.array(values, np.float64).reshape(-1, len(LUNGS))


def _lacking_pct(sizes: Reals) -> Reals:
    """How far each lung falls short of the larger."""
    return np.asarray(100 * (1 - sizes / np.fmax.reduce(sizes, axis=1, keepdims=True).clip(1)))


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def _measure(measure: str) -> _Measure:
    name = _without(measure, ZONES)[0]
    return _MEASURES.get(name, _Measure(name, ""))


def _without(column: str, endings: Sequence[str]) -> tuple[str, str]:
    start, _, end = column.rpartition("_")
    return (start, end) if end in endings else (column, "")
