"""The default model as an estimator."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from tbdask.arrays import Indices, Reals
from tbdask.errors import UsageError, some
from tbdask.models.default import explanations
from tbdask.models.default.committee import Committee, Verdict
from tbdask.models.default.explanations import Account, Weighed
from tbdask.models.default.inputs import Layout
from tbdask.models.default.novelty import Novelty
from tbdask.models.default.profiles import ACQUISITION, RECORDS, TEXTURES, Profile
from tbdask.models.default.tasks import Topic, tasks_of
from tbdask.models.default.trees import flattened, rebuilt
from tbdask.models.folds import assign_shared_folds
from tbdask.models.learner import Arrays

_TABLES = (*RECORDS, *TEXTURES)
_INNER_FOLDS = 4


class _Fitted(NamedTuple):
    """`places` holds each label's task and sample, and `accounts` go by task."""

    places: Indices
    committee: Committee
    novelty: Novelty
    accounts: dict[int, Account]


class DefaultModel(BaseEstimator):  # type: ignore[misc]
    """`topics` has one for each label. `families` names the tables to use: by default, all but "acquisition"."""

    def __init__(
        self, topics: Sequence[Topic] = (), families: Sequence[str] | None = None, random_state: int = 0
    ) -> None:
        self.topics = topics
        self.families = families
        self.random_state = random_state

    def fit(self, X: Sequence[Profile], y: Indices, groups: NDArray[Any]) -> Self:
        """`y` is [scan, label], and −1 where a label is missing."""
        tables = [table for table in _TABLES if table != ACQUISITION] if self.families is None else self.families
        if unknown := sorted(set(tables) - set(_TABLES)):
            raise UsageError(f"The default model has no family {some(unknown)}. Choose from {', '.join(_TABLES)}.")
        patients = np.unique(groups, return_inverse=True)[1]
        if not patients.any():
            raise UsageError("All scans are of one patient. The default model needs at least two.")
        order = np.lexsort([np.array([_digest(profile) for profile in X]), *np.transpose(y), patients])
        profiles, y, patients = [X[scan] for scan in order], np.asarray(y)[order], patients[order]

        topics = self.topics or [Topic(f"label {n + 1}", 0) for n in range(y.shape[1])]
        tasks, places = tasks_of(topics, y)
        folds = assign_shared_folds(y, patients, _INNER_FOLDS, self.random_state)
        layout = Layout.of(profiles, patients, tables)
        committee, verdicts = Committee.of(layout, profiles, tasks, patients, folds)
        accounts = {n: Account.of(own, committee.sources(n)) for n, own in enumerate(verdicts)}
        self.fitted_ = _Fitted(places, committee, Novelty.of(profiles, patients, folds, [*layout.widths]), accounts)
        return self

    def predict_proba(self, X: Sequence[Profile]) -> list[Reals]:
        """For each label, [scan, class]."""
        verdicts = self._verdicts(X)
        return [verdicts[task].by_scan[:, sample] for task, sample in self.fitted_.places]

    def drivers(self) -> list[Weighed]:
        """For each label, the inputs that matter, and their shares of all that moves its log-odds."""
        places, committee, _, accounts = self.fitted_
        return [explanations.drivers(committee, task, accounts[task]) for task, _ in places.tolist()]

    def reasons(self, X: Sequence[Profile]) -> list[list[Weighed]]:
        """For each scan and label, the main reasons, and what each adds to the log-odds of an average scan."""
        verdicts, (places, committee, _, accounts) = self._verdicts(X), self.fitted_
        by_label = [
            explanations.reasons(committee, task, accounts[task], verdicts, X, sample)
            for task, sample in places.tolist()
        ]
        return [list(own) for own in zip(*by_label, strict=True)]

    def unusual(self, X: Sequence[Profile]) -> list[str]:
        """For each scan, in what it is unlike the training scans, if in anything."""
        return self.fitted_.novelty.phrases(X)

    def to_arrays(self) -> Arrays:
        return flattened(self.fitted_)

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        model = cls()
        model.fitted_ = rebuilt(_Fitted, arrays)
        return model

    def _verdicts(self, X: Sequence[Profile]) -> list[Verdict]:
        return self.fitted_.committee.verdicts(X, self.fitted_.novelty.trust(X))


def _digest(profile: Profile) -> str:
    """Puts a patient's scans in an order of their own, so that not even rounding depends on the given one."""
    digest = hashlib.sha1(repr(sorted(profile.records.items())).encode(), usedforsecurity=False)
    for _, texture in sorted(profile.textures.items()):
        digest.update(texture.tobytes())
    return digest.hexdigest()
