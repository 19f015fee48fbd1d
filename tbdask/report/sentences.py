"""Findings in plain sentences: the right lung, the left lung, then the pleura. They describe, and never diagnose."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tbdask.anatomy.grid import SIDE_NAMES
from tbdask.findings.results import Burden, Kind, Lesion, Measurements, Side, Zone
from tbdask.report.amounts import (
    SPECK_MM3,
    TRACE_EFFUSION_ML,
    TRIVIAL_PCT,
    counted,
    listed,
    sentence,
    spoken_count,
    spoken_length,
    spoken_share,
    spoken_size,
    superlative,
)
from tbdask.report.selection import is_cavity_wall, is_notable

NOUNS: dict[Kind, str] = {
    "consolidation": "consolidation or mass",
    "ground_glass": "ground-glass opacity",
    "nodules": "nodules",
    "cavity": "cavities",
}

_PLAIN: dict[Kind, str] = NOUNS | {"consolidation": "consolidation"}  # for lists, where a second "or" would not parse
_SLIGHT: dict[Kind, str] = _PLAIN | {"nodules": "nodularity"}
_DOMINANCE = 1.5  # how many times the next zone's share a zone must have to be singled out


class Paragraph(NamedTuple):
    heading: str
    text: str


def findings(measurements: Measurements) -> list[Paragraph]:
    lungs = [
        Paragraph(f"{name.title()} lung", " ".join(_lung(measurements, side))) for side, name in SIDE_NAMES.items()
    ]
    return [*lungs, Paragraph("Pleura", " ".join(_pleura(measurements)))]


def named_lungs(measurements: Measurements) -> dict[str, Side]:
    """Those that were found, the right first."""
    return {name: measurements.sides[side] for side, name in SIDE_NAMES.items() if side in measurements.sides}


def shares_pct(burden: Burden) -> dict[Kind, float]:
    """The share of each kind, the largest first."""
    shares: dict[Kind, float] = {
        "consolidation": burden.consolidation_pct,
        "ground_glass": burden.ground_glass_pct,
        "nodules": burden.nodules_pct,
        "cavity": burden.cavity_pct,
    }
    return dict(sorted(shares.items(), key=lambda item: -item[1]))


def lesions_of(measurements: Measurements, side: int, kind: Kind) -> list[Lesion]:
    """The largest first, without the walls of cavities."""
    alike = (lesion for lesion in measurements.lesions if lesion.side == side and lesion.kind == kind)
    own = (lesion for lesion in alike if not is_cavity_wall(lesion, measurements))
    return sorted(own, key=lambda lesion: -lesion.volume_ml)


def worst_zone(lung: Side) -> Zone | None:
    """The zone that stands out, if one does."""
    zones = sorted(lung.zones, key=lambda zone: -lung.zones[zone].diseased_pct)
    first_pct, second_pct, *_ = [*(lung.zones[zone].diseased_pct for zone in zones), 0, 0]
    return zones[0] if first_pct >= max(_DOMINANCE * second_pct, TRIVIAL_PCT) else None


def _lung(measurements: Measurements, side: int) -> Iterator[str]:
    if (lung := measurements.sides.get(side)) is None:
        yield "No aerated lung found. It may be opaque, collapsed or resected, and nothing on this side was measured."
        return
    yield _extent(lung)
    if lung.free_air_ml:
        yield f"Beside it, {spoken_size(lung.free_air_ml, 'mL')} of air holds no vessels."
    slight, absent = [], []
    for kind, pct in shares_pct(lung.whole).items():
        lesions = lesions_of(measurements, side, kind)
        if kind == "cavity" and lung.whole.cavity_count:
            yield _cavities(lung.whole, lesions)
        elif kind != "cavity" and (pct >= TRIVIAL_PCT or any(map(is_notable, lesions))):
            yield _opacity(kind, pct, lesions, has_cavity=lung.whole.cavity_count > 0)
        elif kind != "cavity" and (pct > 0 or lesions):
            # The share of nodules takes in calcified ones, which have a sentence of their own.
            if lesions or kind != "nodules" or not lung.whole.calcification_mm3:
                slight.append(kind)
        else:
            absent.append(kind)
    if lung.whole.calcification_mm3 > 0:
        yield _calcification(lung.whole, lesions_of(measurements, side, "calcification"))
    if slight:
        yield f"At most minimal {listed([_SLIGHT[kind] for kind in slight])}."
    negatives = [_PLAIN[kind] for kind in absent] + ["calcification"] * (lung.whole.calcification_mm3 == 0)
    if negatives:
        yield f"No {listed(negatives, 'or')}{' in the part that was measured' if lung.volume_loss else ''}."


def _extent(lung: Side) -> str:
    volume, pct = spoken_size(lung.whole.lung_ml, "mL"), lung.whole.diseased_pct
    involved = f"{spoken_share(pct)} is involved"
    if pct >= TRIVIAL_PCT and (zone := worst_zone(lung)):
        involved += f", most severely in the {zone} zone ({spoken_share(lung.zones[zone].diseased_pct)})"
    if lung.volume_loss:
        loss = (
            f"There is volume loss: only {volume} of lung was found, and the rest may be collapsed, opaque or resected."
        )
        total = f"With the lost lung, {spoken_share(lung.whole.involved_pct)} is involved."
        return f"{loss} Of what was found, {involved}. {total}" if pct >= TRIVIAL_PCT else loss
    if pct > 0:
        return f"The lung measures about {volume}, of which {involved}."
    is_clear = not (lung.whole.calcification_mm3 or lung.whole.cavity_count or lung.free_air_ml)
    return f"The lung measures about {volume}{' and is clear' if is_clear else ''}."


def _opacity(kind: Kind, pct: float, lesions: Sequence[Lesion], *, has_cavity: bool) -> str:
    walls = ", counting cavity walls," if kind == "consolidation" and has_cavity else ""
    extent = f"{NOUNS[kind]}{walls} {'occupy' if kind == 'nodules' else 'occupies'} {spoken_share(pct)}"
    if not lesions:
        return sentence(extent)
    if kind == "nodules":
        return _nodules(pct, lesions)
    length, place = spoken_length(lesions[0].diameter_mm), f"in the {lesions[0].zone} zone"
    if len(lesions) == 1:
        return sentence(f"{extent}, with one area of {length} {place}")
    return sentence(f"{extent}; {_largest_of(len(lesions))} areas measures {length}, {place}")


def _nodules(pct: float, groups: Sequence[Lesion]) -> str:
    total, largest = sum(group.count for group in groups), groups[0]
    length, place = spoken_length(largest.diameter_mm), f"in the {largest.zone} zone"
    if total == 1:
        return f"There is one nodule of {length} {place}."
    opening = f"There are {spoken_count(total)} nodules" + (
        f", occupying {spoken_share(pct)}" if pct >= TRIVIAL_PCT else ""
    )
    if len(groups) == 1:
        return f"{opening}, in one cluster that spans {length} {place}."
    if largest.count == 1:
        return f"{opening}; the {superlative(total)} measures {length}, {place}."
    return f"{opening}; the main cluster, of {spoken_count(largest.count)}, spans {length} {place}."


def _cavities(burden: Burden, cavities: Sequence[Lesion]) -> str:
    count, air = burden.cavity_count, spoken_size(burden.cavity_ml, "mL")
    opening = f"There {'is' if count == 1 else 'are'} {counted(count, 'cavity', 'cavities')}"
    if not cavities:
        return f"{opening}, with {air} of air."
    largest = cavities[0]
    wall = "" if largest.wall_mm is None else f", with a wall of {spoken_length(largest.wall_mm)}"
    span = f"is {spoken_length(largest.diameter_mm)} across{wall}"
    if count == 1:
        return f"{opening}, in the {largest.zone} zone: its air space ({air}) {span}."
    return f"{opening}, with {air} of air in all; the {superlative(count)}, in the {largest.zone} zone, {span}."


def _calcification(burden: Burden, foci: Sequence[Lesion]) -> str:
    volume = spoken_size(burden.calcification_mm3, "mm³")
    if burden.calcification_mm3 < SPECK_MM3:
        return f"There is at most a speck of calcification ({volume})."
    if not foci:
        return f"Calcification totals {volume}."
    length, place = spoken_length(foci[0].diameter_mm), f"in the {foci[0].zone} zone"
    if len(foci) == 1:
        return f"There is one calcified focus of {length} ({volume}) {place}."
    return f"Calcification totals {volume}; {_largest_of(len(foci))} foci measures {length}, {place}."


def _pleura(measurements: Measurements) -> Iterator[str]:
    lungs = named_lungs(measurements)
    # Fluid cannot be told from the collapsed lung beside it, so finding none there shows nothing.
    doubtful = [name for name, lung in lungs.items() if lung.volume_loss and lung.effusion_ml < TRACE_EFFUSION_ML]
    yield from _fluid({name: lung.effusion_ml for name, lung in lungs.items() if name not in doubtful})
    yield from (f"Where the {name} lung has lost volume, an effusion cannot be excluded." for name in doubtful)
    yield from (f"The {name} side was not assessed." for name in SIDE_NAMES.values() if name not in lungs)


def _fluid(fluid_ml: dict[str, float]) -> Iterator[str]:
    if list(fluid_ml.values()) == [0, 0]:
        yield "No effusion on either side."
        return
    if len(fluid_ml) == 2 and all(0 < ml < TRACE_EFFUSION_ML for ml in fluid_ml.values()):
        yield f"At most a trace of fluid on each side (under {spoken_size(TRACE_EFFUSION_ML, 'mL')})."
        return
    for name, ml in sorted(fluid_ml.items(), key=lambda item: -item[1]):
        if ml >= TRACE_EFFUSION_ML:
            yield f"{name.title()} effusion of about {spoken_size(ml, 'mL')}."
        elif ml > 0:
            yield f"At most a trace of fluid on the {name} (under {spoken_size(TRACE_EFFUSION_ML, 'mL')})."
        else:
            yield f"No {name} effusion."


def _largest_of(count: int) -> str:
    return f"the {superlative(count)} of {spoken_count(count)}"
