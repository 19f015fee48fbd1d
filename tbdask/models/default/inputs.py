"""A cohort's profiles as the inputs of the tasks that have equally many samples per scan."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tbdask.arrays import Floats, Indices, Reals
from tbdask.models.default.clinical import clinical_phrase, clinical_variables, columns_in
from tbdask.models.default.findings import finding_phrase, findings_variables, measures_in, usual_shares
from tbdask.models.default.profiles import FINDINGS, TEXTURES, Profile, Record, stacked
from tbdask.models.default.ridge import Ridge, fit_ridge
from tbdask.models.default.scaling import FARTHEST, Scaler
from tbdask.models.default.terms import Terms
from tbdask.models.default.variables import Source, Variables

Columns = NDArray[np.str_]  # a table's measures, or its pairs of a column and a category


class Layout(NamedTuple):
    """How a model reads scans: the columns of its records, the widths of its textures, and the lungs' shares."""

    columns: dict[str, Columns]
    widths: dict[str, Indices]
    shares: Reals

    @classmethod
    def of(cls, profiles: Sequence[Profile], patients: Indices, tables: Sequence[str]) -> Self:
        widths = {table: own.shape[1] for profile in profiles for table, own in profile.textures.items()}
        columns = {}
        for table in sorted({table for profile in profiles for table in profile.records}.intersection(tables)):
            records = records_of(profiles, table)
            if found := measures_in(records) if table == FINDINGS else columns_in(records, patients):
                columns[table] = np.array(found, np.str_)
        used = {table: np.array(widths[table]) for table in sorted(widths) if table in tables}
        return cls(columns, used, usual_shares(records_of(profiles, FINDINGS)))

    def variables(self, profiles: Sequence[Profile], table: str, samples: int) -> Variables:
        records, columns = records_of(profiles, table), self.columns[table].tolist()
        if table == FINDINGS:
            return findings_variables(records, columns, self.shares, samples)
        return clinical_variables(table, records, columns, samples)

    def phrase(self, profile: Profile, source: Source, lungs: list[int]) -> str:
        """What a scan shows of a source, for a label of these lungs."""
        record = profile.records.get(source.table, {})
        if source.table == FINDINGS:
            return finding_phrase(source.column, record, self.shares, [1 - lungs[0]] if source.other_lung else lungs)
        return TEXTURES.get(source.table) or clinical_phrase(source.column, record)

    def texture(self, profiles: Sequence[Profile], table: str) -> Floats:
        return stacked(profiles, table, int(self.widths[table]))

    def views(self, profiles: Sequence[Profile], samples: int) -> Iterator[tuple[str, Floats]]:
        """Each texture as it is, and as a difference between the lungs, in which scanner and build cancel out."""
        for table in self.widths:
            lungs = self.texture(profiles, table)
            if samples == 1:
                yield f"{table} level", both_lungs(lungs)
                yield f"{table} contrast", np.abs(lungs[:, 0] - lungs[:, 1])
            else:
                yield f"{table} level", lungs.reshape(-1, lungs.shape[2])
                yield f"{table} contrast", (lungs - lungs[:, ::-1]).reshape(-1, lungs.shape[2])


class View(NamedTuple):
    """A ridge regression on one view of a texture. `weights` is [feature, target]."""

    scaler: Scaler
    weights: Reals

    def scores(self, values: Floats) -> Reals:
        return (self.scaler.scores(values) @ self.weights).clip(-FARTHEST, FARTHEST)


class Inputs(NamedTuple):
    """`terms` is [sample, term], and each view's scores in `textures` are [sample, target]."""

    terms: Reals
    textures: list[Reals]


class Encoder(NamedTuple):
    terms: dict[str, Terms]
    views: dict[str, View]

    def inputs(self, layout: Layout, profiles: Sequence[Profile], samples: int) -> Inputs:
        terms = [own.scores(layout.variables(profiles, table, samples).values) for table, own in self.terms.items()]
        views = [self.views[name].scores(values) for name, values in layout.views(profiles, samples)]
        return _joined(terms, views, samples * len(profiles))

    def sources(self, layout: Layout, samples: int) -> list[Source]:
        """Of the terms, and then of the views."""
        sources = []
        for table, terms in self.terms.items():
            own = layout.variables([], table, samples).sources
            sources += [own[variable] for variable in terms.variables]
        return sources + [Source(name.split()[0]) for name in self.views]


class Taught(NamedTuple):
    """An encoder with the training scans' inputs, whose textures are held out, and a ridge on each table's terms."""

    encoder: Encoder
    inputs: Inputs
    ridges: Mapping[str, Ridge]


def fit_encoder(
    layout: Layout, profiles: Sequence[Profile], patients: Indices, targets: Reals, row_weights: Reals
) -> Taught:
    """`targets` and `row_weights` are [sample, target]."""
    samples = len(targets) // len(profiles)
    owners = np.repeat(patients, samples)
    encoder, terms, held_out, ridges = Encoder({}, {}), [], [], {}
    for table in layout.columns:
        variables = layout.variables(profiles, table, samples)
        own = encoder.terms[table] = Terms.of(variables, monotone=table == FINDINGS)
        terms.append(own.scores(variables.values))
        ridge = fit_ridge(terms[-1] * np.sqrt(own.shares), targets, row_weights, owners)
        ridges[table] = ridge._replace(weights=ridge.weights * np.sqrt(own.shares)[:, None])
    for name, values in layout.views(profiles, samples):
        scaler = Scaler.of(values)
        ridge = fit_ridge(scaler.scores(values), targets, row_weights, owners)
        encoder.views[name] = View(scaler, ridge.weights)
        held_out.append(ridge.held_out.clip(-FARTHEST, FARTHEST))
    return Taught(encoder, _joined(terms, held_out, len(targets)), ridges)


def records_of(profiles: Sequence[Profile], table: str) -> list[Record]:
    return [profile.records.get(table, {}) for profile in profiles]


def both_lungs(lungs: Floats) -> Floats:
    """The mean of the lungs that are there."""
    return np.asarray((np.fmax(lungs[:, 0], lungs[:, 1]) + np.fmin(lungs[:, 0], lungs[:, 1])) / 2)


def _joined(terms: Sequence[Reals], views: list[Reals], rows: int) -> Inputs:
    return Inputs(np.hstack([np.empty((rows, 0)), *terms]), views)
