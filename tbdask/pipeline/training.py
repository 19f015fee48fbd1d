"""Nested cross-validation, final fits and prediction, as tasks on the cluster.

No task holds a whole table. Training gathers only what its learner takes of each scan, and other scans are
scored partition by partition.
"""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import dask.config
import pandas as pd
from dask.delayed import Delayed, delayed
from distributed import Client, Future, as_completed

from tbdask.models.learner import Classifier, Frames, Learner, Samples, score_together
from tbdask.models.splits import FINAL, Splits

Partition = Mapping[str, Delayed | pd.DataFrame]  # the same scans' rows, by table

_SAY_EVERY_S = 30


class Trained(NamedTuple):
    """The final classifiers; and each scan as scored by classifiers that never saw its patient."""

    classifiers: list[Classifier]
    scored: pd.DataFrame


@dataclass(frozen=True)
class Trainer:
    """`partitions` gives the named tables of some scans. Each task first calls `vet`."""

    client: Client
    partitions: Callable[[Sequence[str], Sequence[str]], Sequence[Partition]]
    vet: Callable[[], None] = lambda: None
    say: Callable[[str], None] = lambda _: None

    def sample(self, learner: Learner, scans: Sequence[str]) -> Future[Samples]:
        """All that fits need of these scans."""
        return self.submit(_gather_samples, self._map(partial(_sample, learner, len(scans)), learner, scans))

    def train(self, learner: Learner, samples: Future[Samples], splits: Splits) -> Trained:
        labels = splits.feasible_labels
        groups = [labels] if learner.joint else [[label] for label in labels]
        fits = {
            fold: [self.submit(partial(learner.fit, splits.lesson(group, fold)), samples) for group in groups]
            for fold in splits.rounds
        }
        self._await([fit for own in fits.values() for fit in own])  # or partitions would be read early, and pile up
        at_hand = set(() if learner.thin else splits.lesson(labels).scans)  # reading again costs more than fitting
        parts = []
        for fold, own in fits.items():
            scans = splits.held_out(fold)
            parts += self._score(learner, own, [scan for scan in scans if scan not in at_hand])
            if sampled := [scan for scan in scans if scan in at_hand]:
                parts.append(self.submit(partial(_score_sampled, sampled), own, samples))
        return Trained(self.client.gather(fits[FINAL]), self._pooled(parts))

    def score(self, learner: Learner, classifiers: Sequence[Classifier], scans: Sequence[str]) -> pd.DataFrame:
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "4GB"}):  # a head has 100 MB
            sent = self.submit(partial(tuple[Classifier, ...], classifiers))
        return self._pooled(self._score(learner, sent, scans))

    def submit[T](self, function: Callable[..., T], *futures: object) -> Future[T]:
        """Other arguments belong in a partial, where Dask does not search them for futures."""
        future: Future[T] = self.client.submit(self._vetted(function), *futures, pure=False)
        return future

    def _score(self, learner: Learner, classifiers: object, scans: Sequence[str]) -> list[Future[Any]]:
        return self._map(learner.score, learner, scans, classifiers) if scans else []

    def _map(
        self, function: Callable[..., object], learner: Learner, scans: Sequence[str], *futures: object
    ) -> list[Future[Any]]:
        """Each partition is the function's last argument."""
        task = delayed(self._vetted(function))
        return list(self.client.compute([task(*futures, each) for each in self.partitions(learner.tables, scans)]))

    def _vetted[T](self, function: Callable[..., T]) -> Callable[..., T]:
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


def _sample(learner: Learner, cohort_size: int, frames: Frames) -> Samples:
    samples = learner.samples(frames)
    return {scan: learner.thin(each, cohort_size) for scan, each in samples.items()} if learner.thin else samples


def _score_sampled(scans: Sequence[str], classifiers: Sequence[Classifier], samples: Samples) -> pd.DataFrame:
    return score_together(classifiers, {scan: samples[scan] for scan in scans})


def _gather_samples(parts: Sequence[Samples]) -> Samples:
    return {scan: sample for part in parts for scan, sample in part.items()}
