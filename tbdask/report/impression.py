"""The impression: what matters most, first. Trivial amounts stay in the findings."""

from collections.abc import Iterator

from tbdask.anatomy.grid import SIDE_NAMES
from tbdask.findings.results import Lesion, Measurements, Side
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
from tbdask.report.selection import is_notable
from tbdask.report.sentences import NOUNS, lesions_of, named_lungs, shares_pct, worst_zone

_MINOR_PART = 0.2  # of the involved lung: a kind with less is not named
_NEARLY_ALL = 0.9


def impression(measurements: Measurements) -> list[str]:
    involved, quiet = _involvement(measurements)
    positives = [*_lost_lung(measurements), *_cavities(measurements), *involved, *_effusions(measurements)]
    return [*positives, *quiet, *_calcification(measurements), *_negatives(measurements)]


def _lost_lung(measurements: Measurements) -> Iterator[str]:
    lungs = named_lungs(measurements)
    for name in SIDE_NAMES.values():
        if name not in lungs:
            yield f"No aerated lung found on the {name}: it may be opaque, collapsed or resected."
    for name, lung in lungs.items():
        if lung.free_air_ml:
            yield f"Pneumothorax or giant bulla on the {name}, of {spoken_size(lung.free_air_ml, 'mL')}."
        if lung.effusion_ml > lung.whole.lung_ml:  # always a loss of volume, and one whose cause is known
            yield f"The {name} lung is compressed by an effusion to {spoken_size(lung.whole.lung_ml, 'mL')}."
        elif lung.volume_loss:
            yield f"Volume loss of the {name} lung, part of which may be collapsed, opaque or resected."


def _cavities(measurements: Measurements) -> Iterator[str]:
    counts = {
        name: lung.whole.cavity_count for name, lung in named_lungs(measurements).items() if lung.whole.cavity_count
    }
    if not (total := sum(counts.values())):
        return
    cavities = [lesion for lesion in measurements.lesions if lesion.kind == "cavity"]
    largest = max(cavities, key=lambda cavity: cavity.volume_ml, default=None)
    if len(counts) == 1:
        summary = f"{counted(total, 'cavity', 'cavities')} in the {next(iter(counts))} lung"
    else:
        summary = f"cavities in both lungs ({spoken_count(counts['right'])} right, {spoken_count(counts['left'])} left)"
    if largest is None:
        yield sentence(summary)
        return
    length, place = spoken_length(largest.diameter_mm), f"in the {SIDE_NAMES[largest.side]} {largest.zone} zone"
    if total == 1:
        yield f"One cavity of {length} {place}."
    else:
        yield sentence(f"{summary}; the {superlative(total)} measures {length}, {place}")


def _involvement(measurements: Measurements) -> tuple[list[str], list[str]]:
    """Sentences on the lungs with disease, the worse first, and on those with next to none."""
    involved, quiet = [], {}
    for side, lung in sorted(measurements.sides.items(), key=lambda item: (-item[1].whole.diseased_pct, item[0])):
        name, focus = SIDE_NAMES[side], _focus(measurements, side)
        already_named = lung.volume_loss or lung.free_air_ml or lung.whole.cavity_count
        if lung.whole.diseased_pct >= TRIVIAL_PCT:
            involved.append(_extent(name, lung) + _largest_solid(measurements, side))
        elif focus and already_named:
            involved.append(f"The {name} lung also holds {focus}.")
        elif focus:
            involved.append(f"The {name} lung is nearly clear (under 1% involved), apart from {focus}.")
        elif not already_named:
            quiet[name] = lung.whole.diseased_pct == 0 and lung.whole.calcification_mm3 == 0
    if not quiet:
        return involved, []
    subject = "Both lungs are" if len(quiet) == 2 else f"The {next(iter(quiet))} lung is"
    return involved, [f"{subject} {'clear' if all(quiet.values()) else 'nearly clear (under 1% involved)'}."]


def _extent(name: str, lung: Side) -> str:
    pct, zone, shares = lung.whole.diseased_pct, worst_zone(lung), shares_pct(lung.whole)
    kinds = [kind for place, kind in enumerate(shares) if place == 0 or shares[kind] >= _MINOR_PART * pct]
    # "Consolidation or mass and nodules" would not parse.
    nouns = [NOUNS[kind] if len(kinds) == 1 else NOUNS[kind].replace("or mass", "(or mass)") for kind in kinds]
    by = "by" if sum(shares[kind] for kind in kinds) >= _NEARLY_ALL * pct else "mainly by"
    subject = f"The {'remaining ' if lung.volume_loss else ''}{name} lung"
    where = f", most severely in the {zone} zone" if zone else ""
    return f"{subject} is {spoken_share(pct)} involved, {by} {listed(nouns)}{where}."


def _largest_solid(measurements: Measurements, side: int) -> str:
    """A mass takes up little of a lung, and must not hide behind a wider haze."""
    solid = lesions_of(measurements, side, "consolidation")
    if not solid or not is_notable(solid[0]):
        return ""
    subject = "Its largest solid opacity" if len(solid) > 1 else "A solid opacity"
    return f" {subject}, in the {solid[0].zone} zone, measures {spoken_length(solid[0].diameter_mm)}."


def _focus(measurements: Measurements, side: int) -> str:
    """What a radiologist would not pass over in a lung that is otherwise clear."""
    solid = lesions_of(measurements, side, "consolidation")
    notable = [lesion for lesion in (*solid, *lesions_of(measurements, side, "nodules")) if is_notable(lesion)]
    if not notable:
        return ""
    largest = max(notable, key=lambda lesion: lesion.volume_ml)
    others = f" and {counted(len(notable) - 1, 'smaller focus', 'smaller foci')}" if len(notable) > 1 else ""
    return f"{_focal(largest)} in the {largest.zone} zone{others}"


def _focal(lesion: Lesion) -> str:
    if lesion.count > 1:
        return f"a cluster of {spoken_count(lesion.count)} nodules"
    return f"{'a nodule' if lesion.kind == 'nodules' else 'an opacity'} of {spoken_length(lesion.diameter_mm)}"


def _effusions(measurements: Measurements) -> Iterator[str]:
    lungs = sorted(named_lungs(measurements).items(), key=lambda item: -item[1].effusion_ml)
    volumes = {
        name: spoken_size(lung.effusion_ml, "mL") for name, lung in lungs if lung.effusion_ml >= TRACE_EFFUSION_ML
    }
    if len(volumes) == 2:
        yield f"Bilateral pleural effusions of about {listed([f'{ml} on the {name}' for name, ml in volumes.items()])}."
    else:
        yield from (f"{name.title()} pleural effusion of about {ml}." for name, ml in volumes.items())


def _calcification(measurements: Measurements) -> Iterator[str]:
    names = [name for name, lung in named_lungs(measurements).items() if lung.whole.calcification_mm3 >= SPECK_MM3]
    if names:
        yield f"Calcification in {'both lungs' if len(names) == 2 else f'the {names[0]} lung'}."


def _negatives(measurements: Measurements) -> Iterator[str]:
    lungs = named_lungs(measurements)
    most_ml = max((lung.effusion_ml for lung in lungs.values()), default=0)
    absent = ["cavity"] * (not any(lung.whole.cavity_count for lung in lungs.values()))
    if most_ml < TRACE_EFFUSION_ML:
        absent.append("appreciable effusion" if most_ml else "effusion")
    if len(lungs) == 1:
        scope = f" on the {next(iter(lungs))}"
    else:
        scope = " was found in what could be measured" if any(lung.volume_loss for lung in lungs.values()) else ""
    if lungs and absent:
        yield f"No {listed(absent, 'or')}{scope}."
