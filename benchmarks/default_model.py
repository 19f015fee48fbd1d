"""The default model against the papers' and against its own families, on the cohort of benchmarks.implanted_cohort.

    python -m benchmarks.default_model COHORT [--parts accuracy families leaks]

Features go to COHORT/out, and are computed only once. Each AUC is a mean over five seeds.
Exits 1 if a target is missed.
"""

import argparse
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import tbdask
from tbdask.job import Job
from tbdask.models.learner import PROBABILITY
from tbdask.models.splits import Splits
from tbdask.pipeline.cluster import local_cluster
from tbdask.pipeline.learners import default_learner, learner_of
from tbdask.pipeline.learning import Learning
from tbdask.pipeline.training import Trainer
from tbdask.report.submissions import FORMATS
from tbdask.store.folder import OutputFolder

SEEDS = range(5)
LABELS = [*FORMATS["imageclef-2019-svr"], *FORMATS["imageclef-2019-ctr"]]
LEAST_MEAN, LEAST_MINIMUM, MOST_ERROR_RATIO, MOST_BEHIND, MOST_FROM_CHANCE = 0.93, 0.85, 0.5, 0.03, 0.07


def accuracy(client, cohort: Path) -> bool:
    settings = {"labels": cohort / "labels.csv", "targets": LABELS, "site": "host", "voting": {"compare": False}}
    metrics = [
        tbdask.run(
            cohort / "scans", cohort / "out", models="default,svm,voting", seed=seed, client=client, **settings
        ).metrics
        for seed in SEEDS
    ]
    for column in ("auc_within_folds", "auc"):
        aucs = pd.concat(metrics).pivot_table(column, "label", "model", sort=False)
        print(column, pd.concat([aucs, aucs.agg(["mean", "min"])]).round(3).to_string(), sep="\n")
    errors = 1 - aucs.mean()
    ratio = errors["default"] / errors[["svm", "voting"]].min()
    print(f"The default has {ratio:.2f} times the error of the better of the other two.", flush=True)
    return aucs.default.mean() >= LEAST_MEAN and aucs.default.min() >= LEAST_MINIMUM and ratio <= MOST_ERROR_RATIO


class Bench:
    """Cross-validates the default model on the cohort's stored features, for labels made here."""

    def __init__(self, client, cohort: Path, clinical: pd.DataFrame) -> None:
        learning = Learning(OutputFolder.open(cohort / "out"), Job(), None, clinical, None, print)
        self.trainer, self.scans = Trainer(client, learning.partitions), pd.Index(learning.keys)
        learner = learner_of("default", Job(), {}, None)
        self.families, self.samples = learner.estimator.families, self.trainer.sample(learner, list(self.scans))

    def auc(self, label, seed: int, *, tables=None, patients=None, samples=None) -> float:
        """`label` and `patients` are by scan."""
        patients = label.index.to_series() if patients is None else patients
        splits = Splits.of(label.astype("category").to_frame("y"), patients, folds=5, seed=seed)
        learner = default_learner(tables or self.families, splits.names, seed)
        folds = (partial(_held_out, learner, splits, fold) for fold in splits.rounds[1:])
        scores = [self.trainer.submit(fold, samples or self.samples) for fold in folds]
        return roc_auc_score(label, pd.concat(self.trainer.client.gather(scores))[label.index])


def _held_out(learner, splits: Splits, fold: int, samples) -> pd.Series:
    classifier = learner.fit(splits.lesson(["y"], fold), samples)
    return classifier.score({scan: samples[scan] for scan in splits.held_out(fold)})[PROBABILITY, "y"]


def families(client, cohort: Path) -> bool:
    """Only texture shows a scan's reconstruction kernel. Only age tells of the simulated relapse."""
    truth, rng = _truth(cohort), np.random.default_rng(0)
    clinical = pd.DataFrame(rng.normal(size=(len(truth), 6)), truth.index).add_prefix("noise")
    clinical = clinical.assign(age=rng.normal(45, 12, len(truth))).mask(rng.random((len(truth), 7)) < 0.1)
    relapse = clinical.age.fillna(45) + rng.normal(0, 8, len(truth)) > 52
    bench, met = Bench(client, cohort, clinical), []
    for name, label in {"texture": truth.kernel == "sharp", "clinical": relapse}.items():
        choices = {"all": None} | {table: (table,) for table in bench.families}
        aucs = pd.Series(
            {key: np.mean([bench.auc(label, seed, tables=tables) for seed in SEEDS]) for key, tables in choices.items()}
        )
        print(
            f"A label that only {name} carries:", ", ".join(f"{key} {auc:.3f}" for key, auc in aucs.items()), flush=True
        )
        met.append(aucs.max() - aucs["all"] <= MOST_BEHIND)
    return all(met)


def leaks(client, cohort: Path) -> bool:
    """Each patient's scan is repeated under a second name. The control splits those as if they were strangers."""
    bench = Bench(client, cohort, pd.DataFrame())
    scans, samples = bench.scans, bench.samples.result()
    repeated = client.scatter([samples | {f"{scan}+": sample for scan, sample in samples.items()}], hash=False)[0]
    patients = pd.Series([*scans, *scans], [*scans, *(scans + "+")])
    found = {"shuffled": [], "repeated": [], "leaky control": []}
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        caverns = pd.read_csv(cohort / "labels.csv").CTR_Caverns
        found["shuffled"].append(bench.auc(pd.Series(rng.permutation(caverns), scans), seed))
        random = patients.map(pd.Series(rng.permutation(len(scans)) % 2, scans))
        found["repeated"].append(bench.auc(random, seed, patients=patients, samples=repeated))
        found["leaky control"].append(bench.auc(random, seed, samples=repeated))
    means = pd.DataFrame(found).mean()
    print(", ".join(f"{name} {auc:.3f}" for name, auc in means.items()), flush=True)
    return list((means - 0.5).abs() <= MOST_FROM_CHANCE) == [True, True, False]


def _truth(cohort: Path) -> pd.DataFrame:
    truth = pd.read_csv(cohort / "truth.csv")
    return truth.set_index(truth.Filename.str.partition(".")[0].rename(None))


PARTS = {"accuracy": accuracy, "families": families, "leaks": leaks}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cohort", type=Path)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    options = parser.parse_args()
    with local_cluster() as client:
        tbdask.run(options.cohort / "scans", options.cohort / "out", client=client)
        met = [PARTS[part](client, options.cohort) for part in options.parts]
    sys.exit(not all(met))
