"""Feature tables with a known truth, for the default model."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from tbdask.models.default import Topic

SIDES = ("right", "left")
TOPICS = [
    Topic("Severity", 0), Topic("Affected", 1), Topic("Affected", 2), Topic("Capacity", 0), Topic("Calcification", 0),
    Topic("Pleurisy", 0), Topic("Caverns", 0),
]  # fmt: skip


class Cohort(NamedTuple):
    frames: dict
    labels: np.ndarray
    """As in TOPICS."""
    hidden: dict
    """Labels that only one table carries, and `chance`, the true probability of the clinical one."""
    hosts: np.ndarray


def simulate(scans, seed, hosts=None, width=16, parts=6, fingerprint=1.0):
    """Lesions are missed now and then, and calcium is seen where there is none. Each host has a texture of its own."""
    rng, world = np.random.default_rng([seed, 1]), np.random.default_rng(0)
    names = [f"s{n:04}" for n in range(scans)]
    host = np.arange(scans) % (hosts or scans)

    def lesions(prevalence, typical):
        return (rng.random((scans, 2)) < prevalence) * rng.lognormal(np.log(typical), 0.8, (scans, 2))

    def seen(amounts, false=0.0, typical=1.0):
        return amounts * (rng.random(amounts.shape) > 0.04) + lesions(false, typical)

    opaque = lesions(0.75, 5)
    cavity, calcium, fluid, lost = (
        lesions(0.3, 8) * (opaque > 0),
        lesions(0.07, 200),
        lesions(0.036, 300),
        lesions(0.15, 1),
    )
    volume = (
        rng.normal(5000, 700, scans)[host, None] * [0.53, 0.47] * np.where(lost, rng.uniform(0.55, 0.8, lost.shape), 1)
    )
    measures = {
        "lung_ml": volume * rng.normal(1, 0.03, (scans, 2)),
        "involved_pct": seen(opaque, 0.5, 0.2),
        "cavity_ml": seen(cavity, 0.02),
        "calcification_mm3": seen(calcium, 0.15, 10),
        "effusion_ml": seen(fluid, 0.02, 20),
    }
    columns = {f"{name}_{side}": own[:, n] for name, own in measures.items() for n, side in enumerate(SIDES)}
    for name, whole in list(columns.items())[:-2]:
        measure, _, side = name.rpartition("_")
        shares = rng.dirichlet([0.5] * 3, scans)
        columns |= {
            f"{measure}_{zone}_{side}": whole * shares[:, n] for n, zone in enumerate(("upper", "middle", "lower"))
        }

    mottled = rng.random(scans) < 0.4
    causes = np.dstack(
        [np.log1p(opaque), np.log1p(cavity), 2.0 * mottled[:, None].repeat(2, 1), rng.normal(size=(scans, 2, 5))]
    )

    def texture(count, strengths, **places):
        loadings = world.normal(size=(8, width)) * np.r_[strengths, [0.3] * 5][:, None] * 4 / np.sqrt(width)
        own = causes @ loadings + fingerprint * rng.normal(size=(scans, 1, width))[host] * (1 if hosts else 0.3)
        values = own[:, :, None] + rng.normal(size=(scans, 2, count, width))
        places = {"scan": np.repeat(names, 2 * count), "side": np.tile(np.repeat(SIDES, count), scans), **places}
        return pd.concat([pd.DataFrame(places), pd.DataFrame(values.reshape(-1, width)).add_prefix("f")], axis=1)

    z_mm = np.tile(np.arange(parts) * 30.0, 2 * scans)
    age, smoking = rng.normal(45, 15, scans), rng.choice(["never", "former", "current"], scans)
    chance = expit(2.5 * (smoking == "current") + (age - 45) / 15 - 1.5)
    clinical = {"md_Age": age, "md_Smoking": smoking} | {f"md_{n}": 1.0 * (rng.random(scans) < 0.3) for n in range(8)}
    frames = {
        "measurements": pd.DataFrame({"scan": names} | columns),
        "descriptors": texture(1, [0.1, 0.1, 0]).query("side == 'left'").drop(columns="side"),
        "nodes": texture(parts, [0.4, 0.3, 0.15], z_mm=z_mm, volume_ml=50.0),
        "slices": texture(parts, [0.4, 0.2, 0], z_mm=z_mm, pixels=900),
        "projections": texture(1, [0.4, 0.2, 0]),
        "clinical": pd.DataFrame({"scan": names} | clinical),
    }
    severe = opaque.sum(axis=1) / 10 + cavity.any(axis=1) + fluid.any(axis=1) + lost.any(axis=1) > 1.7
    labels = np.column_stack([severe, opaque > 0, *(each.any(axis=1) for each in (lost, calcium, fluid, cavity))])
    hidden = {"nodes": 1 * mottled, "clinical": 1 * (rng.random(scans) < chance), "chance": chance}
    return Cohort(frames, labels.astype(np.intp), hidden, host)
