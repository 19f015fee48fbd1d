"""What each scan of the implanted cohort is to show, how that is planted, and the labels that its truth gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from benchmarks import implants
from benchmarks.cohort_hosts import Chest, reshaped
from tbdask import phantom
from tbdask.anatomy.grid import LEFT, RIGHT, SIDE_NAMES

# ImageCLEF 2019's training set
_PATIENTS, _HIGH, _LEFT, _RIGHT, _SHRUNKEN = 218, 107, 156, 177, 64
_WITH_KIND = {"calcification": 28, "effusion": 16, "cavity": 89}

_AFFECTING = ("consolidation", "cavity", "nodules", "ground_glass")
_LOST_SHARE = {"easy": (0.35, 0.45), "medium": (0.25, 0.4), "hard": (0.15, 0.3)}
_BOTH_SHRINK_CHANCE = 1 / 3
_SIDE_SHARE = {RIGHT: 1.0, LEFT: 0.89}  # gives a mirrored host's right lung the usual 53%
_CAVITY_POINTS, _EFFUSION_POINTS, _SEVERITY_NOISE = 5, 5, 0.25


@dataclass(frozen=True)
class Plan:
    host: str
    variant: int
    """Sets the difficulty and the scanner, as a seed of `implants` does."""
    affected: tuple[int, ...]
    kinds: frozenset[str]
    """Those that it has, of the kinds of lesion with a label of their own."""
    shrunken: bool

    @property
    def difficulty(self) -> phantom.Difficulty:
        return implants.difficulty(self.variant)


def plan_cohort(hosts: Sequence[str], scans: int, seed: int) -> list[Plan]:
    """Every scan has an affected lung. Otherwise the labels are independent, and even over hosts and difficulties."""
    rng = np.random.default_rng(seed)
    turn, host = np.divmod(np.arange(scans), len(hosts))
    variant = turn + host
    strata = host * len(phantom.DIFFICULTIES) + variant % len(phantom.DIFFICULTIES)

    def chosen(share: float, among: NDArray[np.bool_] | bool = True) -> NDArray[np.bool_]:
        return _highest(np.where(among, rng.random(scans), -1), strata, share)

    left = chosen(_LEFT / _PATIENTS)
    right = ~chosen(1 - _RIGHT / _PATIENTS, among=left) | ~left
    shrunken = chosen(_SHRUNKEN / _PATIENTS)
    having = {kind: chosen(count / _PATIENTS) for kind, count in _WITH_KIND.items()}
    return [
        Plan(
            hosts[host[scan]],
            int(variant[scan]),
            tuple(side for side, affected in ((RIGHT, right), (LEFT, left)) if affected[scan]),
            frozenset(kind for kind, has in having.items() if has[scan]),
            bool(shrunken[scan]),
        )
        for scan in range(scans)
    ]


def _highest(scores: NDArray[np.float64], strata: NDArray[np.int_], share: float) -> NDArray[np.bool_]:
    """That share of each stratum. What rounding leaves over is carried to the next, so that the total is right too."""
    highest, seen = np.zeros(len(scores), np.bool_), 0
    for stratum in np.unique(strata):
        members = np.flatnonzero(strata == stratum)
        seen += len(members)
        highest[members[np.argsort(-scores[members])][: round(share * seen) - highest.sum()]] = True
    return highest


def planned_chest(plan: Plan, host: Chest, rng: np.random.Generator) -> tuple[Chest, dict[int, float]]:
    """A copy of the host with a build of its own, and the share of its volume that each lung then lost."""
    size, zoom = rng.uniform(0.88, 1.02), rng.uniform(0.96, 1.12)
    build = {side: size * share * rng.uniform(0.95, 1.05) for side, share in _SIDE_SHARE.items()}
    whole, lost = reshaped(*host, build, zoom), dict.fromkeys(build, 0.0)
    if not plan.shrunken:
        return whole, lost
    sides = plan.affected if rng.random() < _BOTH_SHRINK_CHANCE else [int(rng.choice(plan.affected))]
    kept = {side: build[side] * (1 - rng.uniform(*_LOST_SHARE[plan.difficulty])) for side in sides}
    ct, lungs = reshaped(*host, build | kept, zoom)
    return (ct, lungs), lost | {side: 1 - np.sum(lungs == side) / np.sum(whole[1] == side) for side in sides}


def planned_lesions(plan: Plan, lung_ml: Mapping[int, float], rng: np.random.Generator) -> list[phantom.Lesion]:
    """The generator's cases, less what the plan rules out, until one has all that it asks for. Decoys always stay."""
    ruled_out = _WITH_KIND.keys() - plan.kinds
    while True:
        lesions = [
            lesion
            for lesion in phantom.draw_lesions(rng, lung_ml, plan.difficulty)
            if lesion.kind == "bulla" or (lesion.side in plan.affected and lesion.kind not in ruled_out)
        ]
        affected = {lesion.side for lesion in lesions if lesion.kind in _AFFECTING}
        if affected == set(plan.affected) and plan.kinds <= {lesion.kind for lesion in lesions}:
            return lesions


def truth_of(ill: phantom.Implanted, lungs: NDArray[np.uint8], lost: Mapping[int, float]) -> dict[str, float]:
    """What was painted, which may be less than was asked for."""
    truth = {"involved_percent": 100 * np.count_nonzero(ill.tissue) / np.count_nonzero(lungs)}
    for side, name in SIDE_NAMES.items():
        own = [lesion for lesion in ill.lesions if lesion.side == side and lesion.kind != "bulla"]
        truth |= {f"{name}_lesions_ml": sum(lesion.volume_ml for lesion in own), f"{name}_lost_share": lost[side]}
    for kind in (*_WITH_KIND, "bulla"):
        own = [lesion for lesion in ill.lesions if lesion.kind == kind]
        truth[f"{kind}_ml"] = sum(lesion.air_ml if kind == "cavity" else lesion.volume_ml for lesion in own)
    return truth


def label_table(truths: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Severity is HIGH for each host's greatest burdens, after noise that stands for the rest of a patient's state."""
    cavity, effusion = truths.cavity_ml > 0, truths.effusion_ml > 0
    burden = truths.involved_percent + _CAVITY_POINTS * cavity + _EFFUSION_POINTS * effusion
    noisy = burden.to_numpy() * np.random.default_rng([seed, 1]).lognormal(0, _SEVERITY_NOISE, len(truths))
    high = _highest(noisy, pd.factorize(truths.host)[0], _HIGH / _PATIENTS)
    report = {
        "CTR_LeftLungAffected": truths.left_lesions_ml > 0,
        "CTR_RightLungAffected": truths.right_lesions_ml > 0,
        "CTR_LungCapacityDecrease": truths.left_lost_share + truths.right_lost_share > 0,
        "CTR_Calcification": truths.calcification_ml > 0,
        "CTR_Pleurisy": effusion,
        "CTR_Caverns": cavity,
    }
    table = truths[["Filename", "host", "difficulty"]].assign(SVR_Severity=np.where(high, "HIGH", "LOW"))
    return table.join(pd.DataFrame(report).astype(int))
