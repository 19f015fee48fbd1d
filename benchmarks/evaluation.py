"""How often the evaluation's 95% intervals cover a known truth, and what an evaluation costs."""

import argparse
import time

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit
from scipy.stats import norm

from tbdask.arrays import Indices, Reals
from tbdask.models.evaluation import HeldOut, evaluate_models
from tbdask.models.scores import Evaluation

_SKILLS = 1.2, 0.6  # how many deviations apart two models set the classes
_SHARED = 0.8  # of a score's variance: the patient's own, the same in all scans and models
_COHORTS = (100, 100, 1), (100, 100, 3), (20, 20, 1), (8, 200, 1)  # positive and negative patients, and scans of each


def evaluated(classes: NDArray[np.intp], patients: Indices, log_odds: Reals) -> Evaluation:
    """`classes` is [scan, label], and `log_odds` [model, scan, label]."""
    scans, labels = pd.Index([f"{n:05}" for n in range(len(classes))]), [f"label {n}" for n in range(classes.shape[1])]
    tables = [pd.DataFrame(expit(own), scans, labels) for own in log_odds]
    models = {f"model {n}": HeldOut(table, (table > 0.5).astype(int)) for n, table in enumerate(tables)}
    names, owners = dict.fromkeys(labels, ("no", "yes")), pd.Series(patients, scans)
    return evaluate_models(models, names, pd.DataFrame(classes, scans, labels), owners, owners % 5, seed=0)


def covers(positives: int, negatives: int, scans_each: int, rng: np.random.Generator) -> list[bool]:
    """Whether one cohort's intervals hold the true AUC, difference and sensitivity."""
    patients = np.arange(positives + negatives).repeat(scans_each)
    classes, skills = (patients < positives).astype(np.intp), np.array(_SKILLS)
    noise = np.sqrt(_SHARED) * rng.normal(size=positives + negatives)[patients]
    noise = noise + np.sqrt(1 - _SHARED) * rng.normal(size=(len(skills), len(patients)))
    found = evaluated(classes[:, None], patients, (np.outer(skills, classes - 0.5) + noise)[..., None])
    row, aucs = dict(found.metrics[0]) | dict(found.differences[0]), norm.cdf(skills / np.sqrt(2))
    truths = {"auc": aucs[0], "auc_difference": aucs[0] - aucs[1], "sensitivity": norm.cdf(skills[0] / 2)}
    return [row[f"{name}_low"] <= truth <= row[f"{name}_high"] for name, truth in truths.items()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cohorts", type=int, default=400, help="of each kind")
    cohorts, rng = parser.parse_args().cohorts, np.random.default_rng(0)
    for kind in _COHORTS:
        auc, difference, sensitivity = np.mean([covers(*kind, rng) for _ in range(cohorts)], axis=0)
        print(f"{kind}: AUC {auc:.0%}, difference {difference:.0%}, sensitivity {sensitivity:.0%}")
    for scans in (300, 5000):
        classes = rng.binomial(1, 0.3, (scans, 7))
        log_odds, start = classes - 0.5 + rng.normal(size=(4, scans, 7)), time.process_time()
        size_kb = len(evaluated(classes, np.arange(scans), log_odds).model_dump_json()) / 1000
        print(f"{scans} scans, 7 labels, 4 models: {time.process_time() - start:.1f} CPU s, {size_kb:.0f} kB")


if __name__ == "__main__":
    main()
