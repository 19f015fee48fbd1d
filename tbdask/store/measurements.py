"""The columns of measurements.csv."""

from collections.abc import Iterable
from dataclasses import fields
from typing import NamedTuple

from tbdask.anatomy.grid import LEFT, RIGHT, SIDE_NAMES
from tbdask.findings.results import ZONES, Burden, Measurements, Zone
from tbdask.models.scores import Table
from tbdask.store.summary import Summary

_FIRST = "lung_ml", "involved_pct", "cavity_count", "cavity_ml", "effusion_ml", "calcification_mm3"
_BURDEN = tuple(field.name for field in fields(Burden))
_DECIMALS = 2


class _Column(NamedTuple):
    measure: str
    zone: Zone | None
    side: int

    @property
    def name(self) -> str:
        return "_".join(filter(None, (self.measure, self.zone, SIDE_NAMES[self.side])))

    def value(self, measurements: Measurements) -> float | None:
        """None for a side with no aerated lung, and for a share of 0 in what is left of one. Zero reads as healthy."""
        if not (side := measurements.sides.get(self.side)):
            return None
        burden = side.zones[self.zone] if self.zone else side.whole
        value: float = getattr(burden if self.measure in _BURDEN else side, self.measure)
        if side.volume_loss and self.measure == "involved_pct" and not value:
            return None
        return round(value, _DECIMALS) if isinstance(value, float) else int(value)


_COLUMNS = (
    *(
        _Column(name, None, side)
        for name in dict.fromkeys((*_FIRST, *_BURDEN, "volume_loss", "free_air_ml"))
        for side in (LEFT, RIGHT)
    ),
    *(_Column(name, zone, side) for name in _BURDEN for zone in ZONES for side in (LEFT, RIGHT)),
)


def measurements_table(summaries: Iterable[Summary]) -> Table:
    by_scan = {summary.scan: summary.measurements for summary in summaries if summary.measurements}
    return ["scan", *(column.name for column in _COLUMNS), "timika_analogue"], [
        [scan, *(column.value(found) for column in _COLUMNS), round(found.timika_analogue, _DECIMALS)]
        for scan, found in by_scan.items()
    ]
