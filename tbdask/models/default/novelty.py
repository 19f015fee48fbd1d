"""How unlike the training scans a scan is."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.extmath import randomized_svd

from tbdask.arrays import Floats, Indices, Mask, Reals
from tbdask.models.default.clinical import NUMBER
from tbdask.models.default.findings import zone_of
from tbdask.models.default.inputs import Layout, both_lungs, records_of
from tbdask.models.default.profiles import FINDINGS, LUNGS, RECORDS, Profile
from tbdask.models.default.scaling import Scaler, moments
from tbdask.models.default.terms import knees_of, logarithms
from tbdask.models.default.variables import Source

_MOST_AXES, _SCANS_PER_AXIS = 12, 8
_FARTHEST = 10.0  # deviations: no single feature makes a scan strange
_USUAL, _STRANGE = 2.0, 3.5  # deviations of the logarithm of a scan's distance
_LEAST_DEVIATION = 0.1
_FEW_GROUPS = 10
_WIDEST = 6.0  # deviations of a variable's logarithm
_LEAST_REACH = 0.5  # a factor of 1.6
_UNSEEN_REACH = 6.0  # 25 units of what no training scan had


class Subspace(NamedTuple):
    """The main ways in which scans' textures differ, which are those of disease and build."""

    scaler: Scaler
    axes: Reals

    @classmethod
    def of(cls, values: Floats) -> Self:
        scaler = Scaler.of(values)
        count = min(_MOST_AXES, min(values.shape) // _SCANS_PER_AXIS)
        scores = scaler.scores(values)
        return cls(scaler, randomized_svd(scores, count, n_iter=2, random_state=0)[2] if count else scores[:0])

    def distances(self, values: Floats) -> Reals:
        """The logarithm of the mean square that the axes leave unexplained. NaN for a scan without the texture."""
        scores = self.scaler.scores(values, _FARTHEST)
        left = ((scores - scores @ self.axes.T @ self.axes) ** 2).mean(axis=1)
        return np.where(np.isnan(values).all(axis=1), np.nan, np.log(left + 0.01))


class UsualTexture(NamedTuple):
    """`limits` are the distances at which a scan stops being usual, and starts being strange."""

    subspace: Subspace
    limits: Reals

    @classmethod
    def of(cls, values: Floats, folds: Indices) -> Self:
        distances = np.empty(len(values))
        for fold in np.unique(folds):
            distances[folds == fold] = Subspace.of(values[folds != fold]).distances(values[folds == fold])
        mean, deviation = moments(distances[:, None])
        return cls(Subspace.of(values), mean + np.array([_USUAL, _STRANGE]) * deviation.clip(_LEAST_DEVIATION))


class UsualValues(NamedTuple):
    """For each variable, the range of logarithms that is no surprise."""

    knees: Reals
    lowest: Reals
    highest: Reals

    @classmethod
    def of(cls, values: Reals) -> Self:
        scaled = logarithms(values, knees := knees_of(values))
        means, deviations = moments(scaled)
        least = np.maximum(_WIDEST * deviations, np.where(means, _LEAST_REACH, _UNSEEN_REACH))
        seen = np.fmax.reduce([means - scaled, scaled - means], axis=1)
        below, above = np.maximum(least, np.ceil(4 * seen) / 2)  # twice as far, too coarsely to give a value away
        return cls(knees, means - below, means + above)

    def beyond(self, values: Reals) -> Mask:
        scaled = logarithms(values, self.knees)
        return (scaled < self.lowest) | (scaled > self.highest)


class Novelty(NamedTuple):
    """`closed` names the columns in which no patient had a category of their own, so that a new one is news."""

    layout: Layout
    textures: dict[str, UsualTexture]
    values: dict[str, UsualValues]
    closed: dict[str, NDArray[np.str_]]

    @classmethod
    def of(cls, profiles: Sequence[Profile], patients: Indices, folds: Indices, textures: Sequence[str]) -> Self:
        layout = Layout.of(profiles, patients, [*RECORDS, *textures])
        if patients.max() + 1 < _FEW_GROUPS:  # such as sites, which are too few to tell what another would be like
            folds = np.arange(len(folds)) % (folds.max() + 1)
        return cls(
            layout,
            {table: UsualTexture.of(both_lungs(layout.texture(profiles, table)), folds) for table in layout.widths},
            {table: UsualValues.of(layout.variables(profiles, table, len(LUNGS)).values) for table in layout.columns},
            {table: _closed(layout, profiles, table) for table in layout.columns if table != FINDINGS},
        )

    def trust(self, profiles: Sequence[Profile]) -> Reals:
        """From 0 to 1: how far each scan's textures can be relied on."""
        excess = np.zeros(len(profiles))
        for table, usual in self.textures.items():
            excess = np.fmax(excess, self._distances(profiles, table) - usual.limits[0])
        return np.exp(-excess)

    def phrases(self, profiles: Sequence[Profile]) -> list[str]:
        """The first way in which each scan is unusual."""
        found: dict[int, str] = {}
        for scan, source, lung in self._oddities(profiles):
            if scan not in found:
                found[scan] = self.layout.phrase(profiles[scan], source, [lung])
        return [found.get(scan, "") for scan in range(len(profiles))]

    def _oddities(self, profiles: Sequence[Profile]) -> Iterator[tuple[int, Source, int]]:
        """Each with its scan and its lung."""
        for table, usual in self.values.items():
            values, sources, _ = self.layout.variables(profiles, table, len(LUNGS))
            for row, variable in np.argwhere(usual.beyond(values)).tolist():
                if not (source := sources[variable]).other_lung and not (table == FINDINGS and zone_of(source.column)):
                    yield row // len(LUNGS), source, row % len(LUNGS)
        for table, closed in self.closed.items():
            for scan, column in _new_categories(self.layout, profiles, table):
                if column in closed:
                    yield scan, Source(table, column), 0
        for table, texture in self.textures.items():
            for scan in np.flatnonzero(self._distances(profiles, table) > texture.limits[1]).tolist():
                yield scan, Source(table), 0

    def _distances(self, profiles: Sequence[Profile], table: str) -> Reals:
        return self.textures[table].subspace.distances(both_lungs(self.layout.texture(profiles, table)))


def _closed(layout: Layout, profiles: Sequence[Profile], table: str) -> NDArray[np.str_]:
    worded = {column for column, category in layout.columns[table].tolist() if category != NUMBER}
    return np.array(sorted(worded - {column for _, column in _new_categories(layout, profiles, table)}), np.str_)


def _new_categories(layout: Layout, profiles: Sequence[Profile], table: str) -> Iterator[tuple[int, str]]:
    known = set(map(tuple, layout.columns[table].tolist()))
    for scan, record in enumerate(records_of(profiles, table)):
        for column, value in record.items():
            if isinstance(value, str) and (column, value) not in known:
                yield scan, column
