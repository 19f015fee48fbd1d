"""The rows of a report's tables, and the captions that tie them to its slices."""

from dataclasses import dataclass
from string import ascii_uppercase
from typing import NamedTuple

from tbdask.anatomy.grid import SIDE_NAMES
from tbdask.findings.results import ZONES, Burden, Lesion, Measurements, Side
from tbdask.report.amounts import TRIVIAL_PCT, share, size, spoken_length, spoken_size
from tbdask.report.content import Pictures, Slice
from tbdask.report.names import STYLES, Style
from tbdask.report.selection import ranked_lesions

UNKNOWN = "–†"  # where lung is lost, finding nothing does not show that there is nothing

_MOST_LESIONS = 40
_PRINTED_LESIONS = 10
_LABEL_PCT = 8  # of the coronal slice's height: what a letter takes up


class ZoneRow(NamedTuple):
    name: str
    involved_pct: float
    cells: list[str]


class SideRows(NamedTuple):
    name: str
    lung: Side | None
    rows: list[ZoneRow]


@dataclass(frozen=True)
class LesionRow:
    lesion: Lesion
    style: Style
    name: str
    side: str
    letter: str
    """Of the key slice that was chosen for it, if one was."""
    z_mm: float
    """Of that slice, or else of its centre."""
    printed: bool


class Figure(NamedTuple):
    letter: str
    slice: Slice
    caption: str


def side_rows(measurements: Measurements) -> list[SideRows]:
    lungs = {name: measurements.sides.get(side) for side, name in SIDE_NAMES.items()}
    return [SideRows(name, lung, _zone_rows(name, lung) if lung else []) for name, lung in lungs.items()]


def lesion_rows(measurements: Measurements, pictures: Pictures) -> list[LesionRow]:
    """The cavities and the main other lesions: by side, then by kind, the largest first."""
    lesions = measurements.lesions
    shown = {place: figure for figure in figures(measurements, pictures) for place in figure.slice.lesions}
    ranked = ranked_lesions(measurements)[:_MOST_LESIONS]
    printed = set(ranked[:_PRINTED_LESIONS])
    rows = [_lesion_row(lesions[place], shown.get(place), place in printed) for place in ranked]
    return sorted(rows, key=lambda row: (row.lesion.side, list(STYLES).index(row.lesion.kind), -row.lesion.volume_ml))


def figures(measurements: Measurements, pictures: Pictures) -> list[Figure]:
    return [
        Figure(letter, key, "; ".join(_caption(measurements.lesions[place]) for place in key.lesions[:2]))
        for letter, key in zip(ascii_uppercase, pictures.key_slices, strict=False)
    ]


def level_labels(pictures: Pictures) -> list[tuple[float, str]]:
    """Each key slice's depth in the coronal one, in per cent, and its label. Slices that lie close share one."""
    labels: list[tuple[float, str]] = []
    first = 0
    for place, (letter, key) in enumerate(zip(ascii_uppercase, pictures.key_slices, strict=False)):
        depth_pct = round(100 * (pictures.top_mm - key.position_mm) / pictures.extent_mm[0], 1)
        labels.append((depth_pct, ""))
        if depth_pct - labels[first][0] >= _LABEL_PCT:
            first = place
        labels[first] = labels[first][0], labels[first][1] + letter
    return labels


def _zone_rows(name: str, lung: Side) -> list[ZoneRow]:
    rows = [_zone_row(f"{name.title()} lung", lung.whole, size(lung.effusion_ml), lung.volume_loss)]
    zones = (zone for zone in ZONES if zone in lung.zones)
    return rows + [_zone_row(f"{zone.title()} zone", lung.zones[zone], "", lung.volume_loss) for zone in zones]


def _zone_row(name: str, burden: Burden, effusion: str, volume_loss: bool) -> ZoneRow:
    if not burden.lung_ml:  # a share of nothing is not 0
        return ZoneRow(name, 0, ["No lung", *["–"] * 7, effusion])
    involved = "0" if volume_loss and burden.involved_pct < TRIVIAL_PCT else share(burden.involved_pct)
    cells = [
        size(burden.lung_ml),
        involved,
        *map(share, (burden.consolidation_pct, burden.ground_glass_pct, burden.nodules_pct)),
        str(burden.cavity_count),
        size(burden.cavity_ml),
        size(burden.calcification_mm3),
        effusion,
    ]
    return ZoneRow(name, burden.involved_pct, [UNKNOWN if volume_loss and cell == "0" else cell for cell in cells])


def _lesion_row(lesion: Lesion, figure: Figure | None, printed: bool) -> LesionRow:
    letter, z_mm = (figure.letter, figure.slice.position_mm) if figure else ("", lesion.centre_mm[0])
    return LesionRow(lesion, STYLES[lesion.kind], _name(lesion), SIDE_NAMES[lesion.side], letter, z_mm, printed)


def _name(lesion: Lesion) -> str:
    if lesion.kind == "nodules":
        return "Nodule" if lesion.count == 1 else f"Cluster of {lesion.count:,} nodules"
    return STYLES[lesion.kind].name


def _caption(lesion: Lesion) -> str:
    side = SIDE_NAMES[lesion.side]
    if lesion.kind == "effusion":
        return f"{side} effusion, {spoken_size(lesion.volume_ml, 'mL')}"
    return f"{side} {_name(lesion).lower()}, {spoken_length(lesion.diameter_mm)}"
