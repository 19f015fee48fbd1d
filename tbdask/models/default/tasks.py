"""Labels as things to learn: one task for a label of the scan, and one for a pair that differs only in its side."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tbdask.arrays import Indices, Reals
from tbdask.models.default.profiles import LUNGS


class Topic(NamedTuple):
    """What a label is about. `side` is 1 for the right lung, 2 for the left, and 0 for the whole scan."""

    name: str
    side: int


class Task(NamedTuple):
    """`classes` is [scan, sample], with a sample per lung or one in all, and −1 where a label is missing."""

    name: str
    classes: Indices

    @property
    def samples(self) -> int:
        return int(self.classes.shape[1])

    @property
    def class_count(self) -> int:
        return max(2, int(self.classes.max()) + 1)

    @property
    def told_apart(self) -> range:
        """The classes that are each told from the rest."""
        return range(self.class_count == 2, self.class_count)

    def row_weights(self, patients: Indices) -> Reals:
        """What each sample counts for. A patient's samples count as one to the degree that their labels agree."""
        known = self.classes.ravel() >= 0
        owners = np.unique(np.repeat(patients, self.samples)[known], return_inverse=True)[1]
        centred = np.eye(self.class_count)[self.classes.ravel()[known]]
        centred -= centred.mean(axis=0)
        sizes, own = np.bincount(owners), np.bincount(owners, (centred**2).sum(axis=1))
        together = sum(np.bincount(owners, column) ** 2 for column in centred.T) - own
        agreement = np.clip(together.sum() / most, 0, 1) if (most := own @ (sizes - 1)) else 0
        weights = np.zeros(len(known))
        weights[known] = 1 / (1 + agreement * (sizes[owners] - 1))
        return weights


def tasks_of(topics: Sequence[Topic], y: Indices) -> tuple[list[Task], Indices]:
    """The tasks, and for each label its task and its sample. Sides that differ in their classes cannot share."""
    tasks: list[Task] = []
    places: list[tuple[int, int]] = []
    waiting: dict[tuple[str, int, int], int] = {}
    for (name, side), classes in zip(topics, y.T, strict=True):
        last = max(1, classes.max())
        if (task := waiting.pop((name, side, last), len(tasks))) == len(tasks):
            tasks.append(Task(name, np.full((len(y), len(LUNGS) if side else 1), -1)))
            waiting[name, len(LUNGS) + 1 - side, last] = task
        places.append((task, max(side - 1, 0)))
        tasks[task].classes[:, places[-1][1]] = classes
    return tasks, np.array(places)
