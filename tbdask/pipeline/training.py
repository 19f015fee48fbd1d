"""Nested cross-validation, final fits and prediction, as tasks on the cluster.

No task holds a whole table. Training gathers a sample of bounded size, and prediction goes partition by partition.
"""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

import dask.config
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.delayed import delayed
from distributed import Client, Future, as_completed

from tbdask.models.learner import Classifier, Learner, Samples, column_names
from tbdask.models.metrics import Scores, evaluate
from tbdask.models.splits import FINAL, Splits

T = TypeVar("T")

_SAY_EVERY_S = 30


class Trained(NamedTuple):
    """The final classifiers; and by scan, probabilities from classifiers that never saw its patient."""

    classifiers: list[Classifier]
    predictions: pd.DataFrame
    metrics: pd.DataFrame


@dataclass(frozen=True)
class Trainer:
    """`rows` gives the named tables of some scans, whole scans to a partition. Each task first calls `vet`."""

    client: Client
    rows: Callable[[Sequence[str], Sequence[str]], dd.DataFrame]
    vet: Callable[[], None] = lambda: None
    say: Callable[[str], None] = lambda _: None

    def sample(self, learner: Learner, scans: Sequence[str]) -> Future[Samples]:
        """All that fits need of these scans."""
        parts = self._map(partial(_sample, learner, len(scans)), learner, scans)
        return self.submit(_gather_samples, parts)

    def train(self, learner: Learner, samples: Future[Samples], splits: Splits, seed: int) -> Trained:
        labels = splits.feasible_labels()
        groups = [labels] if learner.joint else [[label] for label in labels]
        fits = {
            fold: [self.submit(partial(learner.fit, splits.lesson(group, fold)), samples) for group in groups]
            for fold in splits.rounds
        }
        self._await([fit for own in fits.values() for fit in own])  # or partitions would be read early, and pile up
        predictions = self._pooled(
            part for fold, own in fits.items() for part in self._predict(learner, own, splits.held_out(fold))
        )
        metrics = [(label, *_score(splits, label, predictions, seed)) for label in labels]
        header = ["label", *Scores._fields, "positives", "folds"]
        return Trained(self.client.gather(fits[FINAL]), predictions, pd.DataFrame(metrics, columns=header))

    def predict(self, learner: Learner, classifiers: Sequence[Classifier], scans: Sequence[str]) -> pd.DataFrame:
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "4GB"}):  # a head has 100 MB
            sent = self.submit(partial(tuple[Classifier, ...], classifiers))
        return self._pooled(self._predict(learner, sent, scans))

    def submit(self, function: Callable[..., T], *futures: object) -> Future[T]:
        """Other arguments belong in a partial, where Dask does not search them for futures."""
        future: Future[T] = self.client.submit(self._vetted(function), *futures, pure=False)
        return future

    def _predict(self, learner: Learner, classifiers: object, scans: Sequence[str]) -> list[Future[Any]]:
        return self._map(learner.predict, learner, scans, classifiers) if scans else []

    def _map(
        self, function: Callable[..., object], learner: Learner, scans: Sequence[str], *futures: object
    ) -> list[Future[Any]]:
        """Each partition is the function's last argument."""
        task, partitions = delayed(self._vetted(function)), self.rows(learner.tables, scans).to_delayed()
        return list(self.client.compute([task(*futures, partition) for partition in partitions]))

    def _vetted(self, function: Callable[..., T]) -> Callable[..., T]:
        vet = self.vet

        def training(*arguments: object) -> T:
            vet()
            return function(*arguments)

        return training

    def _await(self, fits: Sequence[Future[Any]]) -> None:
        said = time.monotonic()
        for done, fit in enumerate(as_completed(fits, loop=self.client.loop), start=1):
            if fit.status != "finished":
                fit.result()
            if time.monotonic() - said > _SAY_EVERY_S:
                said = time.monotonic()
                self.say(f"{done} of {len(fits)} fits are done.")

    def _pooled(self, parts: Iterable[Future[Any]]) -> pd.DataFrame:
        return pd.concat(self.client.gather(list(parts))).sort_index()


def _sample(learner: Learner, cohort_size: int, rows: pd.DataFrame) -> Samples:
    samples = learner.samples(rows)
    return {scan: learner.thin(each, cohort_size) for scan, each in samples.items()} if learner.thin else samples


def _gather_samples(parts: Sequence[Samples]) -> Samples:
    return {scan: sample for part in parts for scan, sample in part.items()}


def _score(splits: Splits, label: str, predictions: pd.DataFrame, seed: int) -> tuple[float | None, ...]:
    known = splits.lesson([label])
    classes = known.classes[:, 0]
    probabilities = predictions.loc[known.scans, column_names(label, splits.names[label])].to_numpy()
    if binary := probabilities.shape[1] == 1:
        probabilities = np.hstack([1 - probabilities, probabilities])
    scores = evaluate(classes, probabilities, known.patients, seed)
    return *scores, int(classes.sum()) if binary else None, splits.folds[known.scans].nunique()
